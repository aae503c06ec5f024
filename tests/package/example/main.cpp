#include <etscope/etscope.h>

#include <iostream>

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const etscope::CheckResult result = etscope::compareCaptures(argv[1], argv[2]);
    for (const auto& op : result.suspects) std::cout << op.name << " (" << op.place << "): " << op.cause << '\n';
    return result.passed ? 0 : 1;
}
