#pragma once

#include <unistd.h>

#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QPointF>
#include <QProcess>
#include <QStandardPaths>
#include <QUrl>

#include "tests/support/temp_folder.h"

namespace etscope::test {

/// A headless Chromium with one page, which it drives through DevTools' protocol on a pipe. Calls throw an Error.
class Browser {
public:
    /// Empty if none is installed.
    static QString program() { return QStandardPaths::findExecutable("chromium"); }

    Browser() {
        // Chromium reads commands from descriptor 3, and answers on 4.
        QStringList arguments = {"-c",
                                 "exec \"$0\" \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1",
                                 program(),
                                 "--headless",
                                 "--remote-debugging-pipe",
                                 "--disable-gpu",
                                 "--disable-quic",
                                 "--no-first-run",
                                 "--disable-background-networking",
                                 "--disable-component-update",
                                 "--disable-sync",
                                 "--window-size=1280,900",
                                 QString("--user-data-dir=") + profile_.path().c_str()};
        if (::geteuid() == 0) arguments << "--no-sandbox";  // it does not start as root otherwise
        process_.start("sh", arguments);
        const QJsonValue target = call("Target.createTarget", {{"url", "about:blank"}})["targetId"];
        session_ = call("Target.attachToTarget", {{"targetId", target}, {"flatten", true}})["sessionId"].toString();
        for (const char* domain : {"Page", "Network", "Runtime", "Log"}) call(QString(domain) + ".enable");
    }
    ~Browser() {
        process_.closeWriteChannel();  // which ends it
        process_.waitForFinished(patience);
    }
    Browser(const Browser&) = delete;
    Browser& operator=(const Browser&) = delete;

    QStringList requests;  ///< since the page was opened, without those for data that it holds
    QStringList problems;  ///< the same for exceptions, and for what its policy refused

    void open(const Path& file, bool withScripts = true) {
        call("Emulation.setScriptExecutionDisabled", {{"value", !withScripts}});
        requests.clear();
        problems.clear();
        isLoaded_ = false;
        call("Page.navigate", {{"url", QUrl::fromLocalFile(file.c_str()).toString(QUrl::FullyEncoded)}});
        while (!isLoaded_) receive();
    }

    QJsonValue evaluate(const QString& expression) {
        const QJsonObject answer = call("Runtime.evaluate", {{"expression", expression}, {"returnByValue", true}});
        if (answer.contains("exceptionDetails")) fail("{}", QJsonDocument(answer).toJson().toStdString());
        return answer["result"]["value"];
    }

    /// Scrolls to an element, and gives the point at those shares of its width and height.
    QPointF placeOf(const QString& selector, QPointF shares = {0.5, 0.5}) {
        const QJsonValue box = evaluate(QString("{ const element = document.querySelector('%1');"
                                                "element.scrollIntoView({block: 'center'});"
                                                "element.getBoundingClientRect().toJSON(); }")
                                            .arg(selector));
        return {box["x"].toDouble() + shares.x() * box["width"].toDouble(),
                box["y"].toDouble() + shares.y() * box["height"].toDouble()};
    }

    void point(QPointF place) { mouse("mouseMoved", place, 0); }
    void click(QPointF place) { drag(place, place); }
    void drag(QPointF from, QPointF to) {
        point(from);
        mouse("mousePressed", from, 1);
        mouse("mouseMoved", to, 1);
        mouse("mouseReleased", to, 1);
    }
    void type(const QString& text) { call("Input.insertText", {{"text", text}}); }
    void press(const QString& key) {
        for (const char* type : {"keyDown", "keyUp"}) call("Input.dispatchKeyEvent", {{"type", type}, {"key", key}});
    }

private:
    static constexpr int patience = 120'000;

    void mouse(const char* type, QPointF place, int clicks) {
        call("Input.dispatchMouseEvent", {{"type", type},
                                          {"x", place.x()},
                                          {"y", place.y()},
                                          {"button", clicks > 0 ? "left" : "none"},
                                          {"clickCount", clicks}});
    }

    QJsonObject call(const QString& method, const QJsonObject& parameters = {}) {
        QJsonObject command{{"id", ++lastId_}, {"method", method}, {"params", parameters}};
        if (!session_.isEmpty()) command["sessionId"] = session_;
        process_.write(QJsonDocument(command).toJson(QJsonDocument::Compact) + '\0');
        while (true) {
            const QJsonObject message = receive();
            if (message["id"] != lastId_) continue;
            if (message.contains("error")) fail("{}", QJsonDocument(message).toJson().toStdString());
            return message["result"].toObject();
        }
    }

    QJsonObject receive() {
        while (!unread_.contains('\0')) {
            if (process_.bytesAvailable() == 0 && !process_.waitForReadyRead(patience))
                fail("Chromium does not answer.");
            unread_ += process_.readAllStandardOutput();
        }
        const qsizetype end = unread_.indexOf('\0');
        const QJsonDocument message = QJsonDocument::fromJson(unread_.left(end));
        unread_.remove(0, end + 1);
        const QString event = message["method"].toString();
        const QString url = message["params"]["request"]["url"].toString();
        if (event == "Page.loadEventFired") isLoaded_ = true;
        if (event == "Network.requestWillBeSent" && !url.startsWith("data:")) requests << url;
        if (event == "Runtime.exceptionThrown" || event == "Log.entryAdded") problems << message.toJson();
        return message.object();
    }

    TempFolder profile_;
    QProcess process_;
    QByteArray unread_;
    QString session_;
    int lastId_ = 0;
    bool isLoaded_ = false;
};

}  // namespace etscope::test
