#include "tests/npu/conformance.h"

#include "tests/npu/trial.h"
#include "tests/support/sandbox.h"

enum {
    MOST_REQUESTS = 3,
    MOST_INPUTS = 3,
};

typedef struct {
    const char *name;
    const char *graph;
    const char *requests[MOST_REQUESTS][MOST_INPUTS];
    const char *bad_request[MOST_INPUTS]; /* comes before each of the others, and fails alone */
    bool may_fall_back;
} example;

static const example examples[] = {
    {"convolutions, at changing sizes",
     "(float32[n,3,h,8] x) => (z) {"
     "  w = float32[8,3,3,3] random  b = float32[8] random  v = float32[8,200] random"
     "  c = Conv<pads = [1, 1, 1, 1]>(x, w, b)  r = Relu(c)"
     "  p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)  g = GlobalAveragePool(p)"
     "  f = Flatten(g)  z = Gemm(f, v) }",
     .requests = {{"float32[1,3,8,8] random"},
                  {"float32[2,3,4,8] random"},
                  {"float32[1,3,8,8] random"}},
     .bad_request = {"float32[1,4,8,8] random"}},
    {"attention, with computed shapes",
     "(float32[n,s,16] x) => (z) {"
     "  w = float32[16,16] random  k = float32[16] random  split = int64[2] {2, 8}"
     "  all = Shape(x)  lead = Shape<end = 2>(x)  shape = Concat<axis = 0>(lead, split)"
     "  y = LayerNormalization(x, k)  m = MatMul(y, w)  h = Reshape(m, shape)"
     "  q = Transpose<perm = [0, 2, 1, 3]>(h)  t = Transpose<perm = [0, 2, 3, 1]>(h)"
     "  scores = MatMul(q, t)  p = Softmax(scores)  o = MatMul(p, q)"
     "  back = Transpose<perm = [0, 2, 1, 3]>(o)  z = Reshape(back, all) }",
     .requests = {{"float32[1,5,16] random"}, {"float32[2,3,16] random"}}},
    {"a weight that is read both ways",
     "(float32[3,2] x) => (z) {"
     "  w = float32[2,2] {1, 2, -3, 4}  a = Gemm<transB = 1>(x, w)  b = Tanh(a)  z = MatMul(b, w) "
     "}",
     .requests = {{"float32[3,2] random"}}},
    {"an index out of range",
     "(int64[n] ids) => (z) { table = float32[300,4] random  z = Gather(table, ids) }",
     .requests = {{"int64[3] {0, 299, -300}"}}, .bad_request = {"int64[3] {0, 4294967296, 1}"}},
    {"an index that the device computes",
     "(float32[2,5] x) => (z) { table = float32[3,4] random"
     "  best = ArgMax<axis = 1, keepdims = 0>(x)  rows = Gather(table, best)  z = Tanh(rows) }",
     .requests = {{"float32[2,5] {9, 0, 0, 0, 0, 0, 0, 9, 0, 0}"}},
     .bad_request = {"float32[2,5] {9, 0, 0, 0, 0, 0, 0, 0, 0, 9}"}},
    {"a constant index that a short input lacks",
     "(float32[n] x) => (z) { at = int64[3] {4, 0, 2}  t = Tanh(x)  z = Gather(t, at) }",
     .requests = {{"float32[5] random"}}, .bad_request = {"float32[4] random"}},
    {"scalars, unused inputs, and outputs that no node makes",
     "(float32[] a, float32[2] unused, float32[2] x) => (z, x, k, z, s) {"
     "  k = float32[1] {7}  z = Mul(a, x)  s = Neg(a) }",
     .requests = {{"float32[] {3}", "float32[2] {0, 0}", "float32[2] {1, 2}"}}},
    {"an empty past",
     "(float32[n,2] past, float32[m,2] x) => (z) { j = Concat<axis = 0>(past, x)  z = Tanh(j) }",
     .requests = {{"float32[0,2] {}", "float32[2,2] random"},
                  {"float32[1,2] random", "float32[2,2] random"},
                  {"float32[0,2] {}", "float32[0,2] {}"}}},
    {"large integers",
     "(int64[2] i, int32[2] k) => (j, same, l) {"
     "  other = int64[2] {5, -7}  j = Add(i, i)  same = Equal(i, other)  l = Neg(k) }",
     .requests = {{"int64[2] {8589934597, -7}", "int32[2] {16777217, -2147483647}"}},
     .may_fall_back = true},
    {"bytes that wrap", "(uint8[2] a) => (z) { z = Add(a, a) }",
     .requests = {{"uint8[2] {200, 3}"}}, .may_fall_back = true},
    {"a division by zero", "(int32[2] a, int32[2] b) => (z) { z = Div(a, b) }",
     .requests = {{"int32[2] {7, -7}", "int32[2] {2, 2}"}},
     .bad_request = {"int32[2] {7, 7}", "int32[2] {1, 0}"}, .may_fall_back = true},
    {"a shape that depends on data",
     "(float32[4] x) => (z) {"
     "  r = Relu(x)  at = NonZero(r)  kept = Gather(r, at)  e = Exp(kept)"
     "  sum = ReduceSum<keepdims = 0>(e)  z = Mul(x, sum) }",
     .requests = {{"float32[4] {1, -1, 2, -2}"}, {"float32[4] {-1, -1, -1, 1}"}},
     .may_fall_back = true},
    {"a branch that data takes",
     "(bool[] c, float32[2] x) => (z) { a = Tanh(x)"
     "  b = If<then_branch = (float32[2] p) => (r) { r = Neg(p) },"
     "         else_branch = (float32[2] p) => (r) { r = Exp(p) }>(c | a)  z = Sigmoid(b) }",
     .requests = {{"bool[] {1}", "float32[2] random"}, {"bool[] {0}", "float32[2] random"}},
     .may_fall_back = true},
    {"a branch that shapes take",
     "(float32[n] x) => (z) { one = int64[] {1}  size = Size(x)  c = Equal(size, one)"
     "  b = If<then_branch = (float32[n] p) => (r) { r = Neg(p) },"
     "         else_branch = (float32[n] p) => (r) { r = Exp(p) }>(c | x)  z = Sigmoid(b) }",
     .requests = {{"float32[1] random"}, {"float32[3] random"}}},
    {"a quantized product",
     "(float32[1,2] x) => (z) {"
     "  step = float32[] {0.25}  zero = int8[] {0}  w = int8[2,2] {4, -8, 12, 4}"
     "  q = QuantizeLinear(x, step, zero)  a = DequantizeLinear(q, step, zero)"
     "  b = DequantizeLinear(w, step, zero)  m = MatMul(a, b)"
     "  r = QuantizeLinear(m, step, zero)  z = DequantizeLinear(r, step, zero) }",
     .requests = {{"float32[1,2] {1.05, -2.2}"}}, .may_fall_back = true},
};

static void expect_example(device *d, const example *e)
{
    error err;
    trial t;
    cr_assert_eq(trial_start(d, e->graph, NULL, &t, &err), OK, "%s: %s", e->name, err.text);
    if (!e->may_fall_back && d->fallback_nodes)
        cr_expect_eq(d->fallback_nodes(d, t.segment), 0, "%s", e->name);
    for (int i = 0; i < MOST_REQUESTS && e->requests[i][0]; i++) {
        if (e->bad_request[0])
            cr_expect_eq(trial_run(&t, e->bad_request, &err), ERR_INPUT, "%s", e->name);
        cr_expect_eq(trial_run(&t, e->requests[i], &err), OK, "%s: %s", e->name, err.text);
    }
    trial_end(&t);
}

void expect_device_conforms(device *d)
{
    for (int i = 0; i < COUNT_OF(examples); i++)
        expect_example(d, &examples[i]);
    error err;
    device_speed speed;
    EXPECT_OK(d->probe(d, &speed, &err));
    cr_expect(speed.flops_per_second > 0 && speed.bytes_per_second > 0);
    cr_expect_eq(speed.nodes_per_second > 0, is_accelerator(&d->info.abilities));
}

void expect_conformance(const device_request *request)
{
    error err;
    device *d;
    EXPECT_OK(npu_device_open(request, &d, &err));
    expect_device_conforms(d);
    d->destroy(d);
}
