#include "app/gui/panels/source_panel.h"

#include <QFileDialog>
#include <QLabel>
#include <QPlainTextEdit>
#include <QRegularExpression>
#include <QSettings>
#include <QSyntaxHighlighter>

#include "app/gui/shell/controls.h"
#include "widgets/source_view.h"
#include "widgets/theme.h"

namespace etscope {
namespace {

constexpr qint64 largestSource = 1 << 20;
const char* const movesKey = "source/moves";

QString withSlashes(QString path) {
    return path.replace('\\', '/');
}

/// Colours for Python, line by line.
class PythonColours : public QSyntaxHighlighter {
public:
    using QSyntaxHighlighter::QSyntaxHighlighter;

protected:
    void highlightBlock(const QString& text) override {
        static const QRegularExpression token(
            R"((#.*)|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\b(\d[\d._e]*|True|False|None)\b|)"
            R"(\b(and|as|assert|class|def|elif|else|except|for|from|if|import|in|is|lambda|not|or|pass|raise|return|self|try|while|with|yield)\b)");
        // Narrow indents leave more of each line unwrapped in a narrow panel.
        constexpr double indentPercent = 50;
        static const QRegularExpression indent("^ *");
        QTextCharFormat narrow;
        narrow.setFontLetterSpacingType(QFont::PercentageSpacing);
        narrow.setFontLetterSpacing(indentPercent);
        setFormat(0, static_cast<int>(indent.match(text).capturedLength()), narrow);
        const std::array colours = {theme().faint, theme().pass, theme().target, theme().accent};
        for (const QRegularExpressionMatch& match : token.globalMatch(text))
            setFormat(static_cast<int>(match.capturedStart()), static_cast<int>(match.capturedLength()),
                      colours[match.lastCapturedIndex() - 1]);
    }
};

}  // namespace

SourcePanel::SourcePanel(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      frames_(makeCombo(tr("Stack frame"))),
      locate_(makeButton(tr("Locate…"), tr("Show where this file is now"))),
      note_(noteLabel()),
      text_(new SourceView(tr("Source"))) {
    frames_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    new PythonColours(text_->text().document());
    QVBoxLayout* column = makeColumn(this);
    column->addLayout(makeRow({frames_, locate_}));
    column->addWidget(note_);
    column->addWidget(text_, 1);
    connect(&session, &Session::rowChanged, this, &SourcePanel::showRow);
    connect(frames_, &QComboBox::activated, this, &SourcePanel::showFrame);
    connect(locate_, &QToolButton::clicked, this, &SourcePanel::locate);
}

void SourcePanel::showRow() {
    const Source* source = session_.row() < 0 ? nullptr : session_.document()->rows[session_.row()].source;
    stack_ = source ? source->stack : std::vector<SourceFrame>();
    frames_->clear();
    for (const SourceFrame& frame : stack_) frames_->addItem(toQt(frame.location() + " in " + frame.function));
    if (source && source->userFrame())
        frames_->setCurrentIndex(static_cast<int>(source->userFrame() - source->stack.data()));
    showFrame();
}

QString SourcePanel::findFile(const SourceFrame& frame) const {
    const QString recorded = withSlashes(toQt(frame.file));
    QStringList places;
    const QVariantMap moves = QSettings().value(movesKey).toMap();
    for (auto move = moves.begin(); move != moves.end(); ++move) {
        if (recorded.startsWith(move.key())) places.prepend(move.value().toString() + recorded.mid(move.key().size()));
    }
    places << recorded;
    const QDir folder = QFileInfo(pathText(session_.document()->target().files.dump)).absoluteDir();
    for (const char* up : {"", "../", "../../"}) places << folder.filePath(up + toQt(frame.fileName()));
    // The path comes from a file, so it may name anything.
    const auto found = std::find_if(places.begin(), places.end(), [](const QString& path) {
        return path.endsWith(".py") && QFileInfo(path).isFile() && QFileInfo(path).size() <= largestSource;
    });
    return found == places.end() ? QString() : *found;
}

void SourcePanel::showFrame() {
    const int index = frames_->currentIndex();
    frames_->setEnabled(index >= 0);
    locate_->setEnabled(index >= 0);
    QString note = tr(
        "Source lines come from the ETRecord. Export with generate_etrecord=True, and put the file beside the dump.");
    QStringList lines;
    int marked = -1;
    std::optional<int> firstNumber;
    if (index >= 0) {
        const SourceFrame& frame = stack_[index];
        QFile file(findFile(frame));
        if (!file.fileName().isEmpty() && file.open(QIODevice::ReadOnly | QIODevice::Text)) {
            // Only the lines around the op's are worth showing here.
            constexpr int linesEitherWay = 200;
            const QStringList all = QString::fromUtf8(file.readAll()).split('\n');
            const int first = std::clamp(frame.line - linesEitherWay, 1, static_cast<int>(all.size()));
            lines = all.mid(first - 1, 2 * linesEitherWay + 1);
            firstNumber = first;
            marked = frame.line - first;
            const bool same = frame.text.empty() || all.value(frame.line - 1).trimmed() == toQt(frame.text);
            note = same ? QString()
                        : tr("The file has changed since the export, when this line was: %1").arg(toQt(frame.text));
        } else {
            note = tr("%1 is not on this machine, so this is the stack trace. Locate one file, and the rest of the "
                      "project is found too.")
                       .arg(QFileInfo(withSlashes(toQt(frame.file))).fileName());
            for (const SourceFrame& each : stack_)
                lines << toQt(each.location() + " in " + each.function) << "  " + toQt(each.text);
            marked = 2 * index + 1;
        }
    }
    note_->setText(note);
    note_->setVisible(!note.isEmpty());
    text_->setLines(lines, firstNumber, marked);
}

void SourcePanel::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && session_.document()) showFrame();
    QWidget::changeEvent(event);
}

void SourcePanel::rememberMove(const QString& recorded, const QString& local) {
    // What the two paths have in common at their ends moved along; the rest is the move.
    QStringList from = withSlashes(recorded).split('/');
    QStringList to = local.split('/');
    const bool renamed = from.last() != to.last();
    while (from.size() > 1 && to.size() > 1 && from.last() == to.last()) {
        from.removeLast();
        to.removeLast();
    }
    QSettings settings;
    QVariantMap moves = settings.value(movesKey).toMap();
    const char* end = renamed || from.size() == withSlashes(recorded).split('/').size() ? "" : "/";
    moves[from.join('/') + end] = to.join('/') + end;
    settings.setValue(movesKey, moves);
}

void SourcePanel::locate() {
    const SourceFrame frame = stack_[frames_->currentIndex()];
    const QString local =
        QFileDialog::getOpenFileName(this, tr("Where is %1?").arg(toQt(frame.fileName())), {}, tr("Python (*.py)"));
    if (local.isEmpty()) return;
    rememberMove(toQt(frame.file), local);
    showFrame();
}

}  // namespace etscope
