/* The file that users download. It unpacks the frozen folder once, then replaces itself with it.
 *
 * - It leaves no process of its own, so signals, exit codes and SIGKILL are those of the wheel.
 * - A file appears under its name only when it is whole, and every start checks that each file is
 *   there with its size. A killed start, or a cache cleaner, is thus repaired by the next start.
 * - It runs code only from a folder that its user owns and that nobody else can write to.
 */
#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

enum kind { DATA, PROGRAM, LINK };

struct entry {
    const char *path;
    enum kind kind;
    unsigned size, offset, packed; /* a link's content is its target */
};

/* Written by seal.py: FOLDER, ENTRIES, and the zlib streams in `payload`. */
#include "contents.h"

#define COUNT (sizeof ENTRIES / sizeof *ENTRIES)
#define ROOT "agentrun-unpacked"
#define KEEP_UNUSED_S (24 * 60 * 60)

static char refusals[4 * PATH_MAX];

static bool refuse(const char *place, const char *cause) {
    size_t used = strlen(refusals);
    snprintf(refusals + used, sizeof refusals - used, "%s%s: %s", used ? ", " : "", place, cause);
    return false;
}

static bool join(char path[PATH_MAX], const char *folder, const char *name) {
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX) return true;
    errno = ENAMETOOLONG;
    return false;
}

/* Makes the folders that lead to the path. */
static void make_way(int from, const char *path) {
    char way[PATH_MAX];
    snprintf(way, sizeof way, "%s", path);
    for (char *slash = way; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdirat(from, way, 0700);
    }
}

static bool present(int folder, const struct entry *entry) {
    struct stat found;
    return fstatat(folder, entry->path, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
           found.st_size == entry->size && (entry->kind != PROGRAM || found.st_mode & S_IXUSR);
}

static bool complete(int folder) {
    for (size_t i = 0; i < COUNT; i++)
        if (!present(folder, &ENTRIES[i])) return false;
    return true;
}

static bool create(int folder, const char *name, const struct entry *entry, const char *content) {
    if (entry->kind == LINK) return symlinkat(content, folder, name) == 0;
    int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL, entry->kind == DATA ? 0600 : 0700);
    if (file < 0) return false;
    size_t done = 0;
    for (ssize_t more; done < entry->size; done += (size_t)more)
        if ((more = write(file, content + done, entry->size - done)) < 0) break;
    return close(file) == 0 && done == entry->size;
}

static bool extract(int folder, const struct entry *entry) {
    uLongf size = entry->size + 1;
    char *content = calloc(size, 1), part[32];
    if (!content) return false;
    int status = uncompress((Bytef *)content, &size, payload + entry->offset, entry->packed);
    if (status != Z_OK || size != entry->size) {
        fputs("agentrun: this file is damaged; download it again\n", stderr);
        exit(2);
    }
    snprintf(part, sizeof part, ".part-%ld", (long)getpid());
    unlinkat(folder, part, 0);
    bool done = create(folder, part, entry, content);
    if (done && renameat(folder, part, folder, entry->path) != 0) {
        make_way(folder, entry->path);
        done = renameat(folder, part, folder, entry->path) == 0;
    }
    free(content);
    return done;
}

static int remove_one(const char *path, const struct stat *found, int type, struct FTW *at) {
    (void)found, (void)type, (void)at;
    remove(path);
    return 0;
}

/* A running agentrun holds a shared lock on its folder (agentrun/frozen.py). */
static void remove_unless_held(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (folder < 0) return;
    if (flock(folder, LOCK_EX | LOCK_NB) == 0) nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    close(folder);
}

static void remove_unused(const char *root) {
    DIR *listing = opendir(root);
    if (!listing) return;
    for (struct dirent *each; (each = readdir(listing));) {
        char path[PATH_MAX];
        struct stat found;
        if (each->d_name[0] != '.' && strcmp(each->d_name, FOLDER) != 0 &&
            join(path, root, each->d_name) && lstat(path, &found) == 0 &&
            time(NULL) - found.st_mtime > KEEP_UNUSED_S)
            remove_unless_held(path);
    }
    closedir(listing);
}

static bool unpack(const char *root, const char *path) {
    /* The lock saves work when many start at once. Where there is none, each writes the same. */
    int lock = open(root, O_RDONLY | O_DIRECTORY);
    flock(lock, LOCK_EX);
    remove_unused(root);
    mode_t mask = umask(077);
    int folder = -1;
    if (mkdir(path, 0700) == 0 || errno == EEXIST) folder = open(path, O_RDONLY | O_DIRECTORY);
    bool done = folder >= 0;
    for (size_t i = 0; done && i < COUNT; i++)
        done = present(folder, &ENTRIES[i]) || extract(folder, &ENTRIES[i]);
    if (!done) {
        refuse(root, strerror(errno));
        remove_unless_held(path);
    }
    umask(mask);
    close(folder);
    close(lock);
    return done;
}

static bool usable(const char *root) {
    struct stat found;
    /* The dynamic loader would split the path, or expand it. */
    if (strpbrk(root, ":;$")) return refuse(root, "its name holds one of : ; $");
    if (lstat(root, &found) != 0) return refuse(root, strerror(errno));
    if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid() || found.st_mode & 022)
        return refuse(root, "not a private folder of yours");
#ifdef ST_NOEXEC
    struct statvfs volume;
    if (statvfs(root, &volume) == 0 && volume.f_flag & ST_NOEXEC)
        return refuse(root, "mounted noexec");
#endif
    return true;
}

/* Returns only if that place will not do. */
static void start_in(const char *base, const char *name, char **argv) {
    char real[PATH_MAX], root[PATH_MAX], path[PATH_MAX], program[PATH_MAX];
    if (!realpath(base, real) || !join(root, strcmp(real, "/") ? real : "", name) ||
        !join(path, root, FOLDER) || !join(program, path, "agentrun") ||
        (mkdir(root, 0700) != 0 && errno != EEXIST)) {
        refuse(base, strerror(errno));
        return;
    }
    if (!usable(root)) return;
    utimensat(AT_FDCWD, path, NULL, 0); /* in use, as `remove_unused` sees it */
    int folder = open(path, O_RDONLY | O_DIRECTORY);
    bool ready = folder >= 0 && complete(folder);
    close(folder);
    if (ready || unpack(root, path)) {
        argv[0] = program;
        execv(program, argv);
        refuse(root, strerror(errno));
    }
}

/* Whether the folder is ours, or would be made in one that is. Under sudo HOME may be another's. */
static bool own(const char *path) {
    char above[PATH_MAX];
    struct stat found;
    snprintf(above, sizeof above, "%s", path);
    while (stat(*above ? above : "/", &found) != 0) {
        char *slash = strrchr(above, '/');
        if (!slash) return false;
        *slash = '\0';
    }
    return found.st_uid == geteuid();
}

static const char *absolute(const char *variable) {
    const char *value = getenv(variable);
    return value && *value == '/' ? value : NULL;
}

int main(int argc, char **argv) {
    char path[PATH_MAX], root[PATH_MAX], shared[64];
    if (argc < 1) return 2;
    const char *cache = absolute("XDG_CACHE_HOME"), *home = absolute("HOME");
    if (!cache && home && join(path, home, ".cache")) cache = path;
    if (cache && own(cache) && join(root, cache, ROOT)) {
        make_way(AT_FDCWD, root);
        start_in(cache, ROOT, argv);
    } else if (cache) {
        refuse(cache, "not yours");
    }
    const char *temp = absolute("TMPDIR");
    snprintf(shared, sizeof shared, ROOT "-%lu", (unsigned long)geteuid());
    if (temp && strcmp(temp, "/tmp") != 0) start_in(temp, shared, argv);
    start_in("/tmp", shared, argv);
    for (char *each = refusals; *each; each++)
        if ((unsigned char)*each < ' ') *each = '?';
    fprintf(stderr,
            "agentrun: there is nowhere to unpack to (%s); set XDG_CACHE_HOME to a folder of yours "
            "that has room and lets programs run\n",
            refusals);
    return 2;
}
