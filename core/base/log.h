/* Messages for the callback that the host program set with lyre_set_logger. */
#ifndef LYRE_BASE_LOG_H
#define LYRE_BASE_LOG_H

#include "base/common.h"

void log_message(lyre_log_level level, const char *format, ...) PRINTF_LIKE(2);

#endif
