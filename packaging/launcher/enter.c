/* `agentrun` in the unpacked folder: becomes the frozen Python beside it. argv[0] is its real path.
 *
 * On Linux that Python runs on the bundled C library, through the bundled loader, so the host needs
 * neither. The caller's variables that would disturb it are renamed, and agentrun/frozen.py gives
 * them back.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEPT "_AGENTRUN_KEPT_"

extern char **environ;

/* PyInstaller's start-up code deletes VIRTUAL_ENV, which an agent's tools need. */
static const char *const DISTURBING[] = {"LD_", "DYLD_", "_PYI_", "PYINSTALLER_", "VIRTUAL_ENV="};

static void *zeroed(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) abort();
    return memory;
}

static char *joined(const char *first, const char *second) {
    return strcat(strcpy(zeroed(strlen(first) + strlen(second) + 1, 1), first), second);
}

static char *passed_on(char *variable) {
    for (size_t i = 0; i < sizeof DISTURBING / sizeof *DISTURBING; i++)
        if (strncmp(variable, DISTURBING[i], strlen(DISTURBING[i])) == 0)
            return joined(KEPT, variable);
    return variable;
}

int main(int argc, char **argv) {
    if (argc < 1 || argv[0][0] != '/') {
        fputs("agentrun: this is a part of agentrun; start the file that unpacked it\n", stderr);
        return 2;
    }
    char *folder = joined(argv[0], "");
    *strrchr(folder, '/') = '\0';
    char *frozen = joined(folder, "/agentrun-frozen");

    size_t count = 0;
    while (environ[count]) count++;
    char **env = zeroed(count + 4, sizeof *env), **args = zeroed((size_t)argc + 4, sizeof *args);
    char **variable = env, **arg = args;
    for (size_t i = 0; i < count; i++) *variable++ = passed_on(environ[i]);
#ifdef LOADER
    /* PyInstaller would set LD_LIBRARY_PATH and start again, which needs /proc to find our loader.
     * These tell it that this has been done. */
    *variable++ = joined("_PYI_ARCHIVE_FILE=", frozen);
    *variable++ = "_PYI_PARENT_PROCESS_LEVEL=-1";
    *variable++ = "_PYI_LINUX_PROCESS_NAME=agentrun";
    *arg++ = joined(folder, "/" LOADER);
    *arg++ = "--library-path";
    *arg++ = joined(folder, "/_internal");
#endif
    *arg++ = frozen;
    memcpy(arg, argv + 1, (size_t)(argc - 1) * sizeof *argv);
    execve(args[0], args, env);
    fprintf(stderr, "agentrun: cannot start %s: %s; remove %s and try again\n", args[0],
            strerror(errno), folder);
    return 2;
}
