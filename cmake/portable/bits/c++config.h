// Tells the compiler's own C++ headers to do without the functions that came with glibc 2.30.
#include_next <bits/c++config.h>

#undef _GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT
#undef _GLIBCXX_USE_PTHREAD_MUTEX_CLOCKLOCK
#undef _GLIBCXX_USE_PTHREAD_RWLOCK_CLOCKLOCK

// A failed check still aborts. Its message would add the full name of a template to the binary each time.
#undef __glibcxx_assert_impl
#define __glibcxx_assert_impl(condition) \
  if (__builtin_expect(!bool(condition), false)) __builtin_abort();
