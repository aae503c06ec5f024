#include <QApplication>

#include "tests/support/suite.h"

int main(int argc, char** argv) {
    const QApplication application(argc, argv);
    QCoreApplication::setAttribute(Qt::AA_Use96Dpi);
    return etscope::test::runSuite(argc, argv);
}
