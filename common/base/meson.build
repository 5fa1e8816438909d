base_sources = files(
  'arena.c',
  'budget.c',
  'buffer.c',
  'clock.c',
  'dtype.c',
  'error.c',
  'hash.c',
  'host.c',
  'log.c',
  'map.c',
  'memory.c',
  'options.c',
  'options_help.c',
  'quantity.c',
  'scheduling_class.c',
  'source.c',
  'tensor.c',
  'text.c',
  'thread.c',
  'thread_pool.c',
  'vec.c',
)
base_uses = [libm, threads, xxhash]
base_dep = declare_dependency(
  link_with: static_library('weft_base', base_sources, include_directories: root, dependencies: base_uses),
  include_directories: root,
  dependencies: base_uses)
