/* Fuzzes the parser of values that are typed on the command line, as each kind of type. */
#include "fuzz.h"
#include "inputs/inputs.h"

static void parse(const char *text, lyre_dtype dtype)
{
    lyre_tensor value = literal_parse(text, dtype);
    REQUIRE(lyre_tensor_bytes(&value) == (int64_t)value.bytes);
    tensor_copy(&value); /* which reads every element, and the text of each string */
}

static void try_as(lyre_dtype dtype, const uint8_t *bytes, size_t size)
{
    SCRATCH;
    ATTEMPT(parse(duplicate(bytes, size), dtype));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const lyre_dtype types[] = {LYRE_F16, LYRE_F64,  LYRE_U8,    LYRE_I64,
                                       LYRE_U64, LYRE_BOOL, LYRE_STRING};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        try_as(types[i], bytes, size);
    return 0;
}
