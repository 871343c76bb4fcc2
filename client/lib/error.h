/* errno and the sentence that goes with it. */
#pragma once

/* Sets errno and this thread's sentence, and returns -1. */
__attribute__((cold, format(printf, 2, 3))) int fail(int error, const char *format, ...);

/* The same for a sentence that lives for ever, at no cost: for failures that programs poll on. */
int fail_with(int error, const char *sentence);

/* For calls that return a pointer. */
#define FAIL_NULL(...) (fail(__VA_ARGS__), NULL)

int fail_for_memory(void);

/* Fails with EINVAL if `call` was given a flag that it does not know. */
int check_flags(int flags, int known, const char *call);

/* Frees this thread's sentence. */
void error_forget(void);
