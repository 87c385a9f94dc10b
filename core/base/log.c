/* The process's one logger. */
#include "base/log.h"

#include "base/error.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    lyre_log_fn log;
    void *context;
    lyre_log_level level;
} logger;

void lyre_set_logger(lyre_log_fn log, void *context, lyre_log_level level)
{
    pthread_mutex_lock(&lock);
    logger.log = log;
    logger.context = context;
    logger.level = level;
    pthread_mutex_unlock(&lock);
}

void log_message(lyre_log_level level, const char *format, ...)
{
    pthread_mutex_lock(&lock);
    if (logger.log && level <= logger.level) {
        lyre_error text;
        va_list args;
        va_start(args, format);
        error_write_list(&text, LYRE_OK, format, args);
        va_end(args);
        logger.log(logger.context, level, text.message);
    }
    pthread_mutex_unlock(&lock);
}
