#pragma once

#include <QDialog>

#include "core/gate/history.h"
#include "core/session/document.h"

class QComboBox;
class QLineEdit;

namespace etscope {

/// Asks which model, device and commit a result belongs to.
class HistoryDialog : public QDialog {
public:
    struct Names {
        std::string model;
        std::string device;
        std::string commit;
    };

    /// `shown` is the series whose names are suggested where the document has none. It may be null.
    HistoryDialog(const Document& document, const History& history, const ResultSeries* shown, QWidget* parent);

    Names names() const;

private:
    QComboBox* model_;
    QComboBox* device_;
    QLineEdit* commit_;
};

}  // namespace etscope
