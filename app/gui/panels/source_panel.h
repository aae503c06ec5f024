#pragma once

#include <QWidget>

#include "app/gui/shell/view.h"

class QComboBox;
class QLabel;
class QToolButton;

namespace etscope {

class SourceView;

/// The selected op's line in the model's source, or its stack trace if that file cannot be found.
class SourcePanel : public QWidget, public View {
    Q_OBJECT

public:
    explicit SourcePanel(Session& session, QWidget* parent = nullptr);

    /// Remembers that the project which held `recorded` now lies where `local` does.
    static void rememberMove(const QString& recorded, const QString& local);
    void showFrame();
    bool applies(const Document& document) const override { return document.target().kind != Capture::Kind::Tensors; }

protected:
    void changeEvent(QEvent* event) override;

private:
    void showRow();
    void locate();
    QString findFile(const SourceFrame& frame) const;

    Session& session_;
    std::vector<SourceFrame> stack_;
    QComboBox* frames_;
    QToolButton* locate_;
    QLabel* note_;
    SourceView* text_;
};

}  // namespace etscope
