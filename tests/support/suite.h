#pragma once

#include <QTest>
#include <filesystem>
#include <iostream>
#include <map>

/// Makes a Qt Test class known to its program, under the name of its file.
#define ETSCOPE_TEST(Class) static const bool registered##Class = etscope::test::addSuite<Class>(__FILE__);

namespace etscope::test {

inline std::map<std::string, QObject* (*)()>& suites() {
    static std::map<std::string, QObject* (*)()> all;
    return all;
}

template <typename Suite>
bool addSuite(const char* file) {
    const auto make = []() -> QObject* { return new Suite; };
    return suites().emplace(std::filesystem::path(file).stem().string(), make).second;
}

/// The first argument names the class. The rest are Qt Test's own.
inline int runSuite(int argc, char** argv) {
    const auto found = suites().find(argc > 1 ? argv[1] : "");
    if (found != suites().end())
        return QTest::qExec(std::unique_ptr<QObject>(found->second()).get(), argc - 1, argv + 1);
    std::cerr << "Name one of these, and after it any of its functions:\n";
    for (const auto& suite : suites()) std::cerr << "  " << suite.first << '\n';
    return 2;
}

}  // namespace etscope::test
