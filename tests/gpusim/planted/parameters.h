/* The parameter of every planted kernel. */
#pragma once

struct planted_parameters {
    const float *in;
    float *out;
    int count;
    bool wrong; /* make the mistake that the kernel is there to show */
};
