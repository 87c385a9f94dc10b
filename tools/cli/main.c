/* The `lyre` program. */
#include <lyre/lyre.h>

#include <stdio.h>

int main(void)
{
    printf("lyre %s\n", lyre_version());
    return 0;
}
