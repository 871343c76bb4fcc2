/* errno and the sentence that goes with it. */
#pragma once

/* Sets errno and this thread's sentence, and returns -1. */
__attribute__((cold, format(printf, 2, 3))) int fail(int error, const char *format, ...);

/* The same for a sentence that lives for ever, at no cost: for failures that programs poll on. */
int fail_with(int error, const char *sentence);

/* For calls that return a pointer. */
#define FAIL_NULL(...) (fail(__VA_ARGS__), NULL)
