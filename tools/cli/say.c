/* Messages on standard error. */
#include "say.h"

#include "colour.h"
#include "progress.h"
#include "text.h"

#include <stdio.h>
#include <string.h>

/* Later lines are indented, so that a name with a newline in it cannot pose as a new message. */
static void say(const char *kind, const char *format, va_list args)
{
    scope scope = {0};
    char *rest = scope_format_list(&scope, format, args);
    progress_clear();
    fprintf(stderr, "lyre: %s%s%s\n", kind, *kind ? ": " : "",
            text_escape(&scope, strsep(&rest, "\n")));
    while (rest)
        fprintf(stderr, "  %s\n", text_escape(&scope, strsep(&rest, "\n")));
    scope_free(&scope);
}

void say_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(colour_for(stderr, COLOUR_RED, "error").text, format, args);
    va_end(args);
}

void say_warning(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(colour_for(stderr, COLOUR_YELLOW, "warning").text, format, args);
    va_end(args);
}

void say_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say("", format, args);
    va_end(args);
}

/* Every session names its device, and `verify` makes a session for each case. */
static bool repeats_last_notice(const char *message)
{
    static char last[512];
    bool repeats = !strcmp(last, message);
    snprintf(last, sizeof last, "%s", message);
    return repeats;
}

static void say_log(void *context, lyre_log_level level, const char *message)
{
    (void)context;
    if (level == LYRE_LOG_WARNING)
        say_warning("%s", message);
    else if (level != LYRE_LOG_NOTICE || !repeats_last_notice(message))
        say_note("%s", message);
}

void say_library_logs(lyre_log_level level)
{
    lyre_set_logger(say_log, NULL, level);
}
