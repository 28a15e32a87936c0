// Preloaded into a build's programs, it lists each path that they read, look for, write, remove or run. accesses.rs reads the list.
//
// An entry is a letter for the kind, the file's ctime in nanoseconds or 0 if it is absent, a space, the path and a NUL.
// For a removal, a dash and the present time follow the ctime.
// ptrace would need no library, but debuggers and many hosts forbid it, and it would slow every compile.
//
// Where a function is a plain system call, that call is made here. dlsym is not safe after a fork, and it does not find
// the __xstat family, which a new glibc keeps for old programs only.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LIST "WHEELKILN_ACCESSES"

// The label keeps a replacement apart from the declaration in glibc's headers, which differs between versions.
#define REPLACE(type, name, ...) type own_##name(__VA_ARGS__) __asm__(#name); type own_##name(__VA_ARGS__)
#define NEXT(name) ((__typeof__(&own_##name))dlsym(RTLD_NEXT, #name))

enum { READ = 'r', PROBE = 's', WRITE = 'w', REMOVE = 'd', RUN = 'x', UNSEEN = 'u', NETWORK = 'n' };

// The two variables as this process got them. A program may clear its environment.
static char list_variable[PATH_MAX + sizeof LIST], preload_variable[2 * PATH_MAX];
static const char *const list = list_variable + sizeof LIST;

// Whether a size or a time that this program learns can reach the build's results without being seen again.
static int measures;

// With -lineinfo, ptxas writes each source's modification time into GPU code, and has no option against that.
static int hides_times;

static long long nanoseconds(struct timespec time) { return time.tv_sec * 1000000000LL + time.tv_nsec; }

static void note(char kind, int folder, const char *path) {
    if (!*list || !path || !*path) return;
    int saved = errno;
    struct stat file;
    long long changed = 0;
    if (syscall(SYS_newfstatat, folder, path, &file, 0) == 0) changed = nanoseconds(file.st_ctim);
    char removed[24] = "";
    struct timespec now;
    if (kind == REMOVE && syscall(SYS_clock_gettime, CLOCK_REALTIME, &now) == 0) snprintf(removed, sizeof removed, "-%lld", nanoseconds(now));

    char base[PATH_MAX] = "", entry[PATH_MAX];
    if (*path != '/') {
        snprintf(entry, sizeof entry, folder == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", folder);
        syscall(SYS_readlinkat, AT_FDCWD, entry, base, sizeof base - 1);
    }
    int length = snprintf(entry, sizeof entry, "%c%lld%s %s%s%s", kind, changed, removed, base, *base ? "/" : "", path);
    // The list is opened each time, since programs close and reuse descriptors that they do not know.
    int output = length < PATH_MAX ? syscall(SYS_openat, AT_FDCWD, list, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (output >= 0) {
        syscall(SYS_write, output, entry, length + 1);
        syscall(SYS_close, output);
    }
    errno = saved;
}

// A configured tree is kept up to the moment when an edited source was first opened, so measuring one must count as that.
static void note_stat(int folder, const char *path) {
    note(PROBE, folder, path);
    if (!measures || !path) return;
    int saved = errno;
    struct stat file;
    char cwd[PATH_MAX] = "";
    if (*path != '/') syscall(SYS_getcwd, cwd, sizeof cwd);
    // Closing a file ends a program's locks on it, so only the work folder's are touched.
    int is_in_work = strstr(*path == '/' ? path : cwd, "/components/") != NULL;
    if (is_in_work && syscall(SYS_newfstatat, folder, path, &file, 0) == 0 && S_ISREG(file.st_mode))
        syscall(SYS_close, syscall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC));
    errno = saved;
}

static int is_named(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return !strcmp(slash ? slash + 1 : path, name);
}

__attribute__((constructor)) static void start(int length, char **args) {
    const char *given = getenv(LIST), *preload = getenv("LD_PRELOAD");
    if (!given || !preload) return;
    snprintf(list_variable, sizeof list_variable, LIST "=%s", given);
    snprintf(preload_variable, sizeof preload_variable, "LD_PRELOAD=%s", preload);
    // A script's interpreter is started by the kernel, and not by a function below.
    char program[PATH_MAX] = "";
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
    note(READ, AT_FDCWD, program);
    hides_times = is_named(program, "ptxas");
    // The build tools ask about every source. rollback.rs finds the CMake code that uses the answer, and the rest runs again.
    int is_back_end = length > 1 && (is_named(args[1], "setup.py") || is_named(args[1], "hooks.py"));
    measures = *list && !is_back_end && !is_named(program, "cmake") && !is_named(program, "ninja");
}

static int written(int result, int folder, const char *path) {
    if (result >= 0) note(WRITE, folder, path);
    return result;
}

static int open_at(int folder, const char *path, int flags, int mode) {
    int writes = (flags & O_ACCMODE) != O_RDONLY;
    if (!writes) note(flags & O_PATH ? PROBE : READ, folder, path);
    int result = syscall(SYS_openat, folder, path, flags, mode);
    // O_TMPFILE names a folder, and leaves it as it is.
    return writes && (flags & O_TMPFILE) != O_TMPFILE ? written(result, folder, path) : result;
}

static int stat_at(int folder, const char *path, void *file, int flags) {
    note_stat(folder, path);
    int result = syscall(SYS_newfstatat, folder, path, file, flags);
    if (result == 0 && hides_times) ((struct stat *)file)->st_mtime = 0;
    return result;
}

static void *open_stream(void *(*next)(const char *, const char *), const char *path, const char *mode) {
    if (*mode == 'r') note(READ, AT_FDCWD, path);
    void *stream = next(path, mode);
    if (stream && *mode != 'r') note(WRITE, AT_FDCWD, path);
    return stream;
}

#define FILE_FUNCTIONS(N) \
    REPLACE(int, open##N, const char *p, int flags, int mode) { return open_at(AT_FDCWD, p, flags, mode); } \
    REPLACE(int, openat##N, int at, const char *p, int flags, int mode) { return open_at(at, p, flags, mode); } \
    REPLACE(int, __open##N##_2, const char *p, int flags) { return open_at(AT_FDCWD, p, flags, 0); } \
    REPLACE(int, __openat##N##_2, int at, const char *p, int flags) { return open_at(at, p, flags, 0); } \
    REPLACE(void *, fopen##N, const char *p, const char *mode) { return open_stream(NEXT(fopen##N), p, mode); } \
    REPLACE(int, stat##N, const char *p, void *s) { return stat_at(AT_FDCWD, p, s, 0); } \
    REPLACE(int, lstat##N, const char *p, void *s) { return stat_at(AT_FDCWD, p, s, AT_SYMLINK_NOFOLLOW); } \
    REPLACE(int, fstatat##N, int at, const char *p, void *s, int flags) { return stat_at(at, p, s, flags); } \
    REPLACE(int, __xstat##N, int v, const char *p, void *s) { return stat_at(AT_FDCWD, p, s, 0); } \
    REPLACE(int, __lxstat##N, int v, const char *p, void *s) { return stat_at(AT_FDCWD, p, s, AT_SYMLINK_NOFOLLOW); } \
    REPLACE(int, __fxstatat##N, int v, int at, const char *p, void *s, int flags) { return stat_at(at, p, s, flags); }
FILE_FUNCTIONS()
FILE_FUNCTIONS(64)

REPLACE(int, statx, int at, const char *path, int flags, unsigned mask, void *file) {
    note_stat(at, path);
    // Rust's programs call it wherever it is defined, and cope with ENOSYS.
    return NEXT(statx) ? NEXT(statx)(at, path, flags, mask, file) : (errno = ENOSYS, -1);
}

REPLACE(int, access, const char *path, int mode) {
    note(PROBE, AT_FDCWD, path);
    return syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

REPLACE(int, eaccess, const char *path, int mode) {
    note(PROBE, AT_FDCWD, path);
    return NEXT(eaccess)(path, mode);
}

REPLACE(int, faccessat, int at, const char *path, int mode, int flags) {
    note(PROBE, at, path);
    return NEXT(faccessat)(at, path, mode, flags);
}

REPLACE(long, readlink, const char *path, char *target, size_t size) {
    note(PROBE, AT_FDCWD, path);
    return syscall(SYS_readlinkat, AT_FDCWD, path, target, size);
}

// glibc has two versions of it, and dlsym may give the older, which cannot allocate.
REPLACE(char *, realpath, const char *path, char *buffer) {
    note(PROBE, AT_FDCWD, path);
    char *real = canonicalize_file_name(path);
    if (!real || !buffer) return real;
    snprintf(buffer, PATH_MAX, "%s", real);
    free(real);
    return buffer;
}

REPLACE(void *, opendir, const char *path) {
    note(READ, AT_FDCWD, path);
    return NEXT(opendir)(path);
}

REPLACE(int, mkdir, const char *path, int mode) {
    return written(syscall(SYS_mkdirat, AT_FDCWD, path, mode), AT_FDCWD, path);
}

REPLACE(int, renameat2, int from_at, const char *from, int to_at, const char *to, unsigned flags) {
    note(REMOVE, from_at, from);
    return written(syscall(flags ? SYS_renameat2 : SYS_renameat, from_at, from, to_at, to, flags), to_at, to);
}

REPLACE(int, renameat, int from_at, const char *from, int to_at, const char *to) { return own_renameat2(from_at, from, to_at, to, 0); }

REPLACE(int, rename, const char *from, const char *to) { return own_renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }

REPLACE(int, unlinkat, int at, const char *path, int flags) {
    note(REMOVE, at, path);
    return syscall(SYS_unlinkat, at, path, flags);
}

REPLACE(int, unlink, const char *path) { return own_unlinkat(AT_FDCWD, path, 0); }

REPLACE(int, remove, const char *path) {
    note(REMOVE, AT_FDCWD, path);
    return NEXT(remove)(path);
}

REPLACE(int, connect, int socket, const struct sockaddr *address, socklen_t size) {
    int result = NEXT(connect)(socket, address, size);
    int is_made = result == 0 || errno == EINPROGRESS;
    if (is_made && (address->sa_family == AF_INET || address->sa_family == AF_INET6)) note(NETWORK, AT_FDCWD, "/");
    return result;
}

// Notes each place on PATH where `name` is looked for, up to the one where it is found.
static void note_search(const char *name) {
    const char *rest = strchr(name, '/') ? NULL : getenv("PATH");
    if (!rest) return note(RUN, AT_FDCWD, name);
    for (int length;; rest += length + 1) {
        char path[PATH_MAX];
        length = strcspn(rest, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, rest, length ? "/" : "", name);
        note(RUN, AT_FDCWD, path);
        if (!rest[length] || syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0) return;
    }
}

static size_t count(char **variables) {
    size_t length = 0;
    while (variables && variables[length]) length++;
    return length;
}

static char **find(char **variables, const char *start) {
    while (*variables && strncmp(*variables, start, strlen(start))) variables++;
    return variables;
}

// Puts the two variables back where a program has cleared them, as `env -i` and SCons do. `copy` has room for them.
static char **keep_watching(const char *program, char **variables, char **copy) {
    if (!*list) return variables;
    size_t length = count(variables);
    for (size_t index = 0; index < length + 3; index++) copy[index] = index < length ? variables[index] : NULL;
    if (!*find(copy, LIST "=")) *find(copy, LIST "=") = list_variable;
    char **preload = find(copy, "LD_PRELOAD=");
    if (*find(copy, "LD_TRACE_LOADED_OBJECTS=")) {
        // ldd must not list this library as one that a program needs.
        *preload = "LD_PRELOAD=";
    } else if (!*preload || !strcmp(*preload, "LD_PRELOAD=")) {
        *preload = preload_variable;
    } else if (!strstr(*preload, "wheelkiln-accesses")) {
        note(UNSEEN, AT_FDCWD, program);
    }
    return copy;
}

#define WATCHED(program, variables) keep_watching(program, variables, __builtin_alloca((count(variables) + 3) * sizeof(char *)))

REPLACE(int, execve, const char *path, char **args, char **variables) {
    note(RUN, AT_FDCWD, path);
    return syscall(SYS_execve, path, args, WATCHED(path, variables));
}

REPLACE(int, execv, const char *path, char **args) { return own_execve(path, args, environ); }

REPLACE(int, execvp, const char *name, char **args) {
    note_search(name);
    return execvpe(name, args, WATCHED(name, environ));
}

REPLACE(int, posix_spawn, void *pid, const char *path, void *files, void *options, char **args, char **variables) {
    note(RUN, AT_FDCWD, path);
    return NEXT(posix_spawn)(pid, path, files, options, args, WATCHED(path, variables));
}

REPLACE(int, posix_spawnp, void *pid, const char *name, void *files, void *options, char **args, char **variables) {
    note_search(name);
    return NEXT(posix_spawnp)(pid, name, files, options, args, WATCHED(name, variables));
}
