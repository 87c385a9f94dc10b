/* The process's one logger. */
#include "base/log.h"

#include "base/error.h"
#include "base/fork.h"

static struct {
    lyre_log_fn log;
    void *context;
    lyre_log_level level;
} logger;

void lyre_set_logger(lyre_log_fn log, void *context, lyre_log_level level)
{
    lock_process(LOCK_LOGGING);
    lock_process(LOCK_LOGGER); /* or a child could get one logger with another's context */
    logger.log = log;
    logger.context = context;
    logger.level = level;
    unlock_process(LOCK_LOGGER);
    unlock_process(LOCK_LOGGING);
}

void log_message(lyre_log_level level, const char *format, ...)
{
    lock_process(LOCK_LOGGING);
    if (logger.log && level <= logger.level) {
        lyre_error text;
        va_list args;
        va_start(args, format);
        error_write_list(&text, LYRE_OK, format, args);
        va_end(args);
        logger.log(logger.context, level, text.message);
    }
    unlock_process(LOCK_LOGGING);
}
