#include "core/devices/device_list.h"

#include <algorithm>

#include "core/base/draft.h"
#include "core/base/error.h"
#include "core/base/process.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/devices/local_device.h"

namespace etscope {
namespace {

using DeviceState = ListedDevice::State;

bool isDeviceName(const std::string& name) {
    try {
        return deviceNamed(name) != nullptr;
    } catch (const Error&) {
        return false;
    }
}

/// Unusable if etscope has no runner for that architecture.
ListedDevice withRunner(std::string name, const std::string& architecture, std::string note) {
    try {
        chooseRunner({}, architecture);
        return {std::move(name), DeviceState::Ready, std::move(note)};
    } catch (const Error& error) {
        return {std::move(name), DeviceState::Unusable, error.what()};
    }
}

void addEmulated(std::vector<ListedDevice>& devices) {
    if (qemuProgram().empty())
        return devices.push_back({"qemu", DeviceState::Unusable, "It needs qemu-aarch64, from the package qemu-user."});
    for (const auto& [cpu, features] : {std::pair("cortex-a53", "with neither float16 nor dot products"),
                                        {"neoverse-n1", "with float16 and dot products"},
                                        {"max", "with all that QEMU knows. Version 7.2 gets int8 wrong"}})
        devices.push_back(
            withRunner(fmt::format("qemu:{}", cpu), "aarch64", fmt::format("An emulated Arm core {}.", features)));
}

void addAndroid(std::vector<ListedDevice>& devices, const Progress& progress) {
    if (findProgram("adb").empty()) return devices.push_back({"adb", DeviceState::Unusable, "adb is not on PATH."});
    std::string said;
    const ProcessResult result = runProcess({.arguments = {"adb", "devices", "-l"},
                                             .log = "/dev/null",
                                             .output = [&](Bytes bytes) { said += asText(bytes); },
                                             .seconds = longestSilence},
                                            progress);
    if (!result.succeeded())
        return devices.push_back(
            {"adb", DeviceState::Unusable, fmt::format("`adb devices` {}.", describeEnd(result, longestSilence))});
    const std::size_t before = devices.size();
    for (const std::string_view line : split(said, '\n')) {
        const std::vector<std::string_view> words = wordsIn(line);
        if (words.size() < 2 || line.starts_with("List of") || !isDeviceName(fmt::format("adb:{}", words[0]))) continue;
        const bool isReady = words[1] == "device";
        const auto model =
            std::ranges::find_if(words, [](std::string_view word) { return word.starts_with("model:"); });
        std::string note = model == words.end() ? "" : printable(model->substr(model->find(':') + 1));
        if (!isReady) note = "adb says: " + printable(trimmed(line.substr(words[1].data() - line.data())));
        devices.push_back(
            {fmt::format("adb:{}", words[0]), isReady ? DeviceState::Ready : DeviceState::Unusable, note});
    }
    if (devices.size() == before) devices.push_back({"adb", DeviceState::Unusable, "No device is attached."});
}

void addSshHosts(std::vector<ListedDevice>& devices) {
    const Path home = homeFolder();
    const FileHandle file = home.empty() ? nullptr : mapIfReadable(home / ".ssh/config");
    for (const std::string_view line : split(file ? asText(file->bytes()) : "", '\n')) {
        const std::vector<std::string_view> words = wordsIn(line.substr(0, line.find('#')));
        if (words.empty() || lowerCase(words[0]) != "host") continue;
        for (const std::string_view host : std::span(words).subspan(1)) {
            const std::string name = fmt::format("ssh:{}", host);
            const bool isNew = std::ranges::count(devices, name, &ListedDevice::name) == 0;
            if (isNew && host != "=" && isDeviceName(name))
                devices.push_back({name, DeviceState::Untried, "From ~/.ssh/config."});
        }
    }
}

}  // namespace

std::string_view nameOf(ListedDevice::State state) {
    constexpr std::array<std::string_view, 3> names = {"ready", "untried", "unusable"};
    return names[static_cast<std::size_t>(state)];
}

std::vector<ListedDevice> listDevices(const Progress& progress) {
    std::vector<ListedDevice> devices = {withRunner("local", ownArchitecture(), "This machine.")};
    addAndroid(devices, progress);
    addSshHosts(devices);
    addEmulated(devices);
    devices.push_back(
        {"tosa", DeviceState::Untried, "Arm's reference model, for an Ethos-U export. It needs the Python package."});
    return devices;
}

void cleanDevice(const std::string& name) {
    const std::unique_ptr<Device> device = deviceNamed(name);
    std::error_code error;
    const Path temporary = std::filesystem::temp_directory_path(error);
    const Draft scratch(temporary, temporary);
    device->clean({scratch.path(), scratch.path() / "log", longestSilence, Progress::ignored()});
}

}  // namespace etscope
