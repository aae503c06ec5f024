// Qt waits for a pool's threads but does not join them. One that ends after Qt's own static destructors have run never
// frees its data, so now and then the sanitizer would report a leak at exit. This program's destructors run before
// Qt's, and a check that is made here takes the place of the later one.

#ifdef ETSCOPE_CHECKS_LEAKS
#include <sanitizer/lsan_interface.h>

namespace {

const struct LeakCheck {
    ~LeakCheck() { __lsan_do_leak_check(); }
} leakCheck;

}  // namespace
#endif
