/* Loads and plans each model on standard input, which a 32-bit length precedes, and prints its
 * status. Tensors may be of any size, but not stored. */
#include <lyre/lyre.h>

#include <stdio.h>

int main(void)
{
    static const lyre_limit limits[] = {
        {"tensor_bytes", UINT64_MAX}, {"total_bytes", 4 << 20}, {0}};
    lyre_model_options loading = {.size = sizeof loading, .limits = limits};
    lyre_session_options running = {.size = sizeof running, .backend = "cpu", .threads = 1};
    static char bytes[1 << 20];
    for (uint32_t size; fread(&size, sizeof size, 1, stdin) == 1;) {
        if (size > sizeof bytes || fread(bytes, 1, size, stdin) != size)
            return 1;
        lyre_model *model = NULL;
        lyre_session *session = NULL;
        lyre_status status = lyre_model_load_memory(bytes, size, &loading, &model, NULL);
        if (!status)
            status = lyre_session_create(model, &running, &session, NULL);
        if (!status)
            status = lyre_session_prepare(session, NULL);
        lyre_session_free(session);
        lyre_model_free(model);
        puts(lyre_status_name(status));
        fflush(stdout);
    }
    return 0;
}
