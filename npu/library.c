#include "npu/library.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/memory.h"
#include "common/base/text.h"

static const int OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL;

/* Python's packages have no link without a version. Of several versions, this takes the latest. */
static bool find_in_folder(const char *folder, const char *name, text *path)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, versionsort);
    size_t length = strlen(name);
    for (int i = count - 1; i >= 0; i--) {
        const char *file = entries[i]->d_name;
        if (path->length == 0 && strncmp(file, name, length) == 0 &&
            file[length + strspn(file + length, ".0123456789")] == '\0')
            text_append(path, "%s/%s", folder, file);
        free(entries[i]);
    }
    if (count >= 0)
        free((void *)entries);
    return path->length > 0;
}

static void find_on_search_path(const char *name, text *path)
{
    void *program = dlopen(NULL, OPEN_FLAGS);
    Dl_serinfo size;
    if (!program || dlinfo(program, RTLD_DI_SERINFOSIZE, &size) != 0)
        return;
    Dl_serinfo *folders = must_calloc(1, size.dls_size);
    *folders = size;
    if (dlinfo(program, RTLD_DI_SERINFO, folders) == 0)
        for (unsigned i = 0; i < folders->dls_cnt && path->length == 0; i++)
            find_in_folder(folders->dls_serpath[i].dls_name, name, path);
    free(folders);
}

static status find_given(const char *given, const char *name, text *path, error *err)
{
    struct stat details;
    bool exists = stat(given, &details) == 0;
    if (!exists || !S_ISDIR(details.st_mode))
        text_append(path, "%s%s", exists && !strchr(given, '/') ? "./" : "", given);
    else if (!find_in_folder(given, name, path))
        return fail(err, ERR_USAGE, "%s has no %s", given, name);
    return OK;
}

status library_open(const char *given, const char *name, void **out, error *err)
{
    text path = {0};
    if (given) {
        TRY(find_given(given, name, &path, err));
    } else {
        *out = dlopen(name, OPEN_FLAGS);
        if (*out)
            return OK;
        find_on_search_path(name, &path);
    }
    *out = dlopen(path.length > 0 ? text_chars(&path) : name, OPEN_FLAGS);
    text_release(&path);
    if (!*out)
        return fail(err, ERR_USAGE, "%s%s", dlerror(),
                    given ? "" : "; put its folder in LD_LIBRARY_PATH, or use --device-library");
    return OK;
}

status library_bind(void *library, const library_symbol *symbols, int count, void *table,
                    error *err)
{
    for (int i = 0; i < count; i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return fail(err, ERR_USAGE, "the library has no function %s", symbols[i].name);
        memcpy((char *)table + symbols[i].offset, (const void *)&function, sizeof function);
    }
    return OK;
}

void library_error(const char *vendor, const char *message, status code, error *err)
{
    static const char *const signs[] = {
        "bad_alloc",
        "failed to allocate",
        "out of memory",
        "OUT_OF_DEVICE_MEMORY",
        "OUT_OF_HOST_MEMORY",
        "smaller than requested bytes", /* ONNX Runtime, at a limit such as gpu_mem_limit */
        "_ALLOC_FAILED",                /* cuBLAS */
        "_ALLOCATION_FAILED",           /* cuDNN */
    };
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (strcasestr(message, signs[i]))
            code = ERR_NO_MEMORY;

    static const char SPACES[] = " \t\r\n";
    text line = {0};
    for (message += strspn(message, SPACES); *message; message += strspn(message, SPACES)) {
        size_t length = strcspn(message, SPACES);
        text_append(&line, " %.*s", (int)length, message);
        message += length;
    }
    error_set(err, code, "%s:%s", vendor, text_chars(&line));
    text_release(&line);
}
