/* Running another program. Its answer and its output go to files in memory, so it never blocks. */
#include "base/process.h"

#include "base/clock.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Numbered above the descriptors that the child's copies will take. */
static int memory_file(void)
{
    int low = memfd_create("lyre", MFD_CLOEXEC);
    if (low < 0)
        return -1;
    int high = fcntl(low, F_DUPFD_CLOEXEC, ANSWER_DESCRIPTOR + 1);
    close(low);
    return high;
}

static bool start(const process *process, int answer, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    if (answer < 0 || output < 0 || posix_spawn_file_actions_init(&actions))
        return false;
    bool failed = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
                  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) ||
                  posix_spawn_file_actions_adddup2(&actions, answer, ANSWER_DESCRIPTOR) ||
                  posix_spawn(child, process->words[0], &actions, NULL,
                              (char *const *)process->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return !failed;
}

/* False at the deadline. If the host program reaps children itself, `status` stays as it is. */
static bool await(pid_t child, double seconds, int *status)
{
    double deadline = clock_seconds() + seconds;
    while (waitpid(child, status, WNOHANG) == 0) {
        if (clock_seconds() > deadline)
            return false;
        usleep(1000);
    }
    return true;
}

static void describe_end(process *process, bool ended, int status, int output)
{
    char last[240] = {0};
    off_t size = lseek(output, 0, SEEK_END);
    ssize_t length = pread(output, last, sizeof last - 1, max64(size - (off_t)sizeof last + 1, 0));
    for (ssize_t i = 0; i < length; i++)
        if (last[i] == '\n')
            last[i] = i + 1 < length ? ' ' : '\0';

    char how[80];
    if (!ended)
        snprintf(how, sizeof how, "gave no answer within %g seconds", process->seconds);
    else if (WIFSIGNALED(status))
        snprintf(how, sizeof how, "ended the process (%s)", strsignal(WTERMSIG(status)));
    else
        snprintf(how, sizeof how, "ended the process (exit status %d)", WEXITSTATUS(status));
    snprintf(process->failure, sizeof process->failure, "%s%s%s", how, *last ? ", saying: " : "",
             last);
}

process_outcome process_run(process *process)
{
    int answer = memory_file();
    int output = memory_file();
    process_outcome outcome = PROCESS_NOT_STARTED;
    pid_t child;
    if (start(process, answer, output, &child)) {
        int status = 0;
        bool ended = await(child, process->seconds, &status);
        if (!ended && kill(child, SIGKILL) == 0)
            await(child, 1, &status); /* one that is stuck in a driver may never end */
        bool whole = lseek(answer, 0, SEEK_END) == (off_t)process->answer_size &&
                     pread(answer, process->answer, process->answer_size, 0) ==
                         (ssize_t)process->answer_size;
        outcome = whole ? PROCESS_ANSWERED : PROCESS_FAILED;
        if (!whole)
            describe_end(process, ended, status, output);
    }
    if (answer >= 0)
        close(answer);
    if (output >= 0)
        close(output);
    return outcome;
}
