// What the banner's buttons, the panels' links, the context menus and the palette do.
#include <QApplication>
#include <QClipboard>
#include <QContextMenuEvent>
#include <QFileDialog>
#include <QInputDialog>
#include <QMenuBar>
#include <QSettings>
#include <QStatusBar>

#include "app/gui/dialogs/capture_dialog.h"
#include "app/gui/dialogs/palette_dialog.h"
#include "app/gui/dialogs/rule_dialog.h"
#include "app/gui/panels/details_panel.h"
#include "app/gui/panels/ops_panel.h"
#include "app/gui/panels/quant_panel.h"
#include "app/gui/shell/controls.h"
#include "app/gui/shell/device_runs.h"
#include "app/gui/shell/main_window.h"
#include "app/gui/shell/setup_bar.h"
#include "app/gui/shell/trail.h"
#include "app/gui/shell/workbench.h"
#include "core/base/text.h"
#include "core/compare/op_names.h"
#include "widgets/banner.h"

namespace etscope {

void MainWindow::showVerdict() {
    constexpr std::size_t mostControls = 2;
    const Document& document = *session_.document();
    const DocumentSummary summary = summaryOf(document);
    banner_->show(summary.verdict, toQt(summary.word), summary.answer, summary.stages);
    const std::vector<Suspect>& suspects = document.diagnosis.suspects;
    if (!suspects.empty() || summary.verdict == Verdict::Fail) banner_->addButton(tr("Show"), [this] { goToAnswer(); });
    if (!suspects.empty() && suspects[0].basis == Suspect::Basis::Simulation && suspects[0].cause.cure) {
        banner_->addButton(tr("Try the cure"), [this] {
            workbench_->reveal("quantisation");
            workbench_->panel<QuantPanel>().tryCure();
        });
    }
    for (const Control control : std::span(summary.controls).first(std::min(mostControls, summary.controls.size())))
        banner_->addButton(toQt(titleOf(control)), [this, control] { useControl(control, Target); });
    banner_->addButton(tr("Report…"), [this] { reportAction_->trigger(); });
}

void MainWindow::goToAnswer() {
    workbench_->enlarge({});
    workbench_->showAnswer();
    session_.selectAtWorst(session_.document()->answer());
}

void MainWindow::useControl(Control control, Side side) {
    switch (control) {
    case Control::Limits: return setup_->showLimits();
    case Control::Swap: return session_.swapSides();
    case Control::Checkout: return askForCheckout();
    case Control::FindOp: return runs_->findOp()->trigger();
    case Control::Reference: return askForSide(Reference);
    default: return editCapture(session_.setup(), side, control);
    }
}

void MainWindow::editCapture(Setup setup, Side side, std::optional<Control> control) {
    if (side == Reference && !setup.reference) return;
    CaptureRequest& request = side == Reference ? *setup.reference : setup.target;
    const DocumentHandle document = session_.document();
    const bool isOpen =
        document && document->sides[side] && document->sides[side]->opened->request.path == request.path;
    CaptureDialog dialog(isOpen ? document->rows.capture(side) : nullptr, request, this);
    if (control ? !dialog.askFor(*control) : dialog.exec() != QDialog::Accepted) return;
    request = dialog.request();
    // What a program is given decides which answer there is to open on.
    if (isOpen && document->ran()) return session_.change(setup);
    compareWith(setup);
}

void MainWindow::askForCheckout() {
    const QString folder =
        QFileDialog::getExistingDirectory(this, tr("The ExecuTorch checkout, for the sources of shaders"));
    if (folder.isEmpty()) return;
    QSettings().setValue(checkoutSetting, folder);
    session_.setCheckout(pathOf(folder));
    session_.reload();
}

void MainWindow::doRequest(const QString& action) {
    if (action == "match") workbench_->panel<OpsPanel>().askForMatch();
    if (action == "unmatch") workbench_->panel<OpsPanel>().unmatch();
    if (action == "rule") askForRule();
    if (action == "mark") markSuspect();
    if (action == "unmark") unmarkSuspect();
    if (action == "run") runs_->runOn()->trigger();
}

void MainWindow::unmarkSuspect() {
    Conclusion conclusion = session_.conclusion();
    conclusion.suspect.clear();
    conclusion.reason.clear();
    session_.conclude(conclusion);
}

void MainWindow::markSuspect() {
    const DocumentHandle document = session_.document();
    const OpRow* row = session_.row() < 0 ? nullptr : &document->rows[session_.row()];
    if (!row || !row->ops[row->side()].exists())
        return statusBar()->showMessage(tr("Select an op first"), briefMessageMilliseconds);
    QInputDialog dialog(this);
    dialog.setWindowTitle(tr("Mark %1 as the suspect").arg(toQt(row->label())));
    dialog.setOption(QInputDialog::UsePlainTextEditForTextInput);
    dialog.setLabelText(tr("Say why you suspect it. The bug report will open with your words."));
    dialog.setTextValue(row->key == session_.conclusion().suspect ? toQt(session_.conclusion().reason) : QString());
    dialog.setOkButtonText(tr("&Mark"));
    dialog.findChild<QPlainTextEdit*>()->setTabChangesFocus(true);
    if (dialog.exec() == QDialog::Accepted)
        session_.conclude({row->key, dialog.textValue().toStdString(), session_.conclusion().exhibits});
}

void MainWindow::askForRule() {
    const DocumentHandle document = session_.document();
    if (session_.row() < 0 || !document->rows[session_.row()].ops[Target].exists())
        return statusBar()->showMessage(tr("Select an op of the target first"), briefMessageMilliseconds);
    RuleDialog dialog(*document, document->rows[session_.row()], this);
    if (dialog.exec() != QDialog::Accepted) return;
    // The names in the rule are those that this comparison goes by from now on.
    Setup setup = session_.setup();
    setup.rules = dialog.file();
    if (setup.model.empty()) setup.model = dialog.rule().model;
    if (setup.device.empty()) setup.device = dialog.rule().device;
    session_.change(setup);
    statusBar()->showMessage(tr("Added the rule to %1").arg(pathText(setup.rules)), longMessageMilliseconds);
}

bool MainWindow::eventFilter(QObject* watched, QEvent* event) {
    if (event->type() != QEvent::ContextMenu || !session_.document()) return false;
    const auto panel = std::ranges::find(workbench_->panels(), watched, &Workbench::Panel::widget);
    if (panel == workbench_->panels().end()) return false;
    showContextMenu(panel->name, static_cast<QContextMenuEvent*>(event)->globalPos());
    event->accept();
    return true;
}

void MainWindow::mousePressEvent(QMouseEvent* event) {
    if (event->button() == Qt::BackButton) trail_->back()->trigger();
    if (event->button() == Qt::ForwardButton) trail_->forward()->trigger();
}

void MainWindow::showContextMenu(const char* name, QPoint place) {
    const Workbench::Panel& panel = *workbench_->find(name);
    // The commands for pictures take the view that has the keyboard.
    if (!panel.widget->isAncestorOf(QApplication::focusWidget())) panel.widget->setFocus();
    auto* menu = new QMenu(this);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    panel.view->fillMenu(*menu, place);
    if (session_.row() >= 0) addOpCommands(*menu, name);
    menu->addSeparator();
    if (panel.isOfAJob()) menu->addActions({copyViewAction_, pictureAction_, keepViewAction_});
    menu->addSeparator();
    if (!panel.frame) {
        menu->addAction(workbench_->isEnlarged() ? tr("Back to all panels") : tr("Enlarge this panel"), this,
                        [this, name] { workbench_->enlarge(workbench_->isEnlarged() ? "" : name); });
    }
    menu->addAction(panel.frame ? tr("Put this panel back") : tr("Float this panel"), this,
                    [this, name, floats = !panel.frame] { workbench_->setFloating(name, floats); });
    menu->popup(place);
}

void MainWindow::addOpCommands(QMenu& menu, std::string_view clicked) {
    const Document& document = *session_.document();
    const OpRow& row = document.rows[session_.row()];
    menu.addSeparator();
    menu.addAction(literally(toQt(row.label())))->setEnabled(false);
    for (const auto& [name, text] : {std::pair("heatmap", tr("Show its tensor")),
                                     {"graph", tr("Show it in the graph")},
                                     {"timeline", tr("Show it in the timeline")},
                                     {"artifacts", tr("Show its artifacts")},
                                     {"source", tr("Show its source")}}) {
        if (name != clicked && workbench_->find(name)->view->applies(document))
            menu.addAction(text, this, [this, view = name] { workbench_->reveal(view); });
    }
    menu.addAction(tr("Copy its name"), this, [line = opLine(session_)] { QApplication::clipboard()->setText(line); });
    if (!row.ops[row.side()].exists()) return;
    menu.addAction(tr("Mark it as the suspect…"), this, &MainWindow::markSuspect);
}

void MainWindow::showPalette() {
    QList<PaletteDialog::Choice> choices = PaletteDialog::commandsOf(*menuBar());
    for (int place = 0; place < captures_.entries().size(); ++place) {
        const QString& name = captures_.entries()[place].name;
        for (const Side side : bothSides) {
            if (place == captures_.placeOf(side)) continue;
            choices.push_back({(side == Target ? tr("Target › %1") : tr("Reference › %1")).arg(name), tr("capture"),
                               [this, side, place] { chooseCapture(side, place); }});
        }
    }
    const DocumentHandle document = session_.document();
    std::vector<const OpRow*> rows;
    for (int index = 0; document && index < document->rows.size(); ++index) rows.push_back(&document->rows[index]);
    // Whoever types a layer's name means its own op, and not the quantisers that are listed with it.
    std::stable_partition(rows.begin(), rows.end(), [](const OpRow* row) { return !contains(row->name, "quantize"); });
    for (const OpRow* each : rows) {
        const OpRow& row = *each;
        choices.push_back({toQt(withPlace(row.label(), row.source)), tr("op"), [this, key = row.key] {
                               showPage(comparison_);
                               session_.select(session_.document()->rows.find(key));
                           }});
    }
    (new PaletteDialog(std::move(choices), this))->show();
}

}  // namespace etscope
