// Debian's GoogleMock reads this flag of glibc 2.32, which 2.28 lacks. Zero is always safe.
extern "C" {
char __libc_single_threaded = 0;  // NOLINT: glibc chose the name and the type
}
