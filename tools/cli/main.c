/* The `lyre` program: finds the command, shows help, and turns a failure into an exit status. */
#include "commands.h"
#include "failure.h"
#include "files.h"
#include "listing.h"
#include "say.h"
#include "spelling.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EXIT_MISUSE = 2
};

static const command *const commands[] = {&command_run,   &command_batch,  &command_inspect,
                                          &command_bench, &command_verify, &command_compare,
                                          &command_tune,  &command_doctor};

static void print_overview(void)
{
    printf(
        "Usage: lyre COMMAND ...\n\nRuns neural networks from ONNX and NNP files.\n\nCommands:\n");
    listing listing = listing_start("<<", NULL);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        listing_add(&listing, "%s %s", commands[i]->name, commands[i]->operands);
        listing_add(&listing, "%s", commands[i]->summary);
    }
    listing_finish(&listing);
    printf("\nExamples:\n"
           "  lyre run resnet50.onnx cat.jpg --preset imagenet\n"
           "  lyre inspect resnet50.onnx\n\n"
           "'lyre COMMAND --help' lists a command's options, and 'lyre --version' the version.\n"
           "The exit status is 0 on success, 1 on failure and 2 on misuse.\n");
}

static void print_help(const command *command)
{
    printf("Usage: lyre %s %s%s[OPTION...]\n\n%s", command->name, command->operands,
           *command->operands ? " " : "", command->details);
    options_print_help(command->bit);
    printf("\nExamples:\n%s", command->examples);
}

static lyre_status find_command(const char *name, const command **found, lyre_error *error)
{
    suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (!strcmp(name, commands[i]->name)) {
            *found = commands[i];
            return LYRE_OK;
        }
        suggestion_offer(&suggestion, commands[i]->name);
    }
    suggestion_offer(&suggestion, "--help");
    suggestion_offer(&suggestion, "--version");

    if (*name == '-')
        failure_write(error, LYRE_ERROR_ARGUMENT, "expected a command, found option '%s'", name);
    else
        failure_write(error, LYRE_ERROR_ARGUMENT, "unknown command '%s'", name);
    if (!suggestion.word && path_exists(name))
        failure_append(error, "; did you mean 'lyre run %s ...'?", name);
    suggestion_append(&suggestion, error);
    return LYRE_ERROR_ARGUMENT;
}

static lyre_status execute(scope *scope, const command *command, char **words, lyre_error *error)
{
    options options;
    TRY(options_parse(scope, command->bit, words, &options, error));
    if (options.help) {
        print_help(command);
        return LYRE_OK;
    }
    if (options.operand_count && !*command->operands)
        return misuse(error, "expected nothing after '%s', found '%s'", command->name,
                      options.operands[0]);
    if (!options.operand_count && *command->operands)
        return misuse(error, "expected %s after '%s'", command->operands, command->name);
    if (options.operand_count > 1 && !command->takes_many)
        return misuse(error, "expected only %s after '%s', found also '%s'", command->operands,
                      command->name, options.operands[1]);

    say_library_logs(options.verbose ? LYRE_LOG_DETAIL : LYRE_LOG_NOTICE);
    engine engine = {0};
    lyre_status status = command->execute(scope, &engine, &options, error);
    engine_close(&engine);
    return status;
}

/* `words` follow the program's name. `*command` is set once it is known. */
static lyre_status dispatch(scope *scope, char **words, const command **command, lyre_error *error)
{
    if (!*words) {
        const char *names = "";
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            names = scope_join(scope, names, commands[i]->name);
        return misuse(error, "expected a command: %s", names);
    }
    if (!strcmp(*words, "--version")) {
        printf("lyre %s\n", lyre_version());
        return LYRE_OK;
    }
    if (strcmp(*words, "help") != 0 && strcmp(*words, "--help") != 0 && strcmp(*words, "-h") != 0) {
        TRY(find_command(*words, command, error));
        return execute(scope, *command, words + 1, error);
    }
    if (words[1]) {
        TRY(find_command(words[1], command, error));
        print_help(*command);
    } else {
        print_overview();
    }
    return LYRE_OK;
}

static void prepare_output(void)
{
    /* A file that took the number of a closed stream would get that stream's text. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    setvbuf(stdout, NULL, _IOLBF, 0); /* keeps results and logs in order when they share a file */
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file sizes is an error like a full disk */
}

/* A network file system may report a full disk only when a descriptor is closed. */
static lyre_status finish_output(lyre_error *error)
{
    int copy = fflush(stdout) || ferror(stdout) ? -1 : dup(STDOUT_FILENO);
    if (copy < 0 || close(copy))
        return fail(error, LYRE_ERROR_IO,
                    "cannot write to standard output: it is closed, or its disk is full");
    return LYRE_OK;
}

int main(int argc, char **argv)
{
    prepare_output();
    scope scope = {0};
    lyre_error error = {0};
    const command *command = NULL;
    lyre_status status = dispatch(&scope, argv + (argc > 0), &command, &error);
    scope_free(&scope);
    if (!status)
        status = finish_output(&error);

    if (status == LYRE_ERROR_ARGUMENT && *error.message)
        failure_append(&error, "\nsee 'lyre %s%s--help'", command ? command->name : "",
                       command ? " " : "");
    if (status && *error.message)
        say_error("%s", error.message);
    return status == LYRE_ERROR_ARGUMENT ? EXIT_MISUSE : status ? EXIT_FAILURE : EXIT_SUCCESS;
}
