sbh_last_error(3)

# NAME

sbh_last_error, sbh_version - explain the last failure, and name the library's version

# SYNOPSIS

```
#include <sbh.h>

const char *sbh_last_error(void);
const char *sbh_version(void);
```

# DESCRIPTION

*sbh_last_error*() describes this thread's last failed call in one sentence, with
the cause and the way out. It is valid until the thread's next failure, and a
call that succeeds does not clear it. It is for people: programs should test
_errno_.

*sbh_version*() gives the library's version, such as "1.2.3".

# RETURN VALUE

A string that the library owns. Neither call fails.

# EXAMPLES

```
if (!sbh_lookup(arena, "missing", 0))
    puts(sbh_last_error());
```

# SEE ALSO

*sbh*(7)
