#include <iostream>

#include "app/cli/command.h"
#include "core/base/table.h"
#include "core/devices/device_list.h"
#include "core/report/json_report.h"

namespace etscope {
namespace {

class DevicesCommand : public Command {
public:
    DevicesCommand() : Command("devices", "List the devices that a program can be run on") {}

    void declare(const Flags& flags) override {
        flags.text("--clean", cleaned_, "Remove the runner and the programs that etscope keeps on this device");
        declareJson(flags).excludes("--clean");
    }

    int run() override {
        if (!cleaned_.empty()) {
            cleanDevice(cleaned_);
            std::cout << "etscope keeps nothing on " << cleaned_ << " now.\n";
            return finish("");
        }
        const std::vector<ListedDevice> devices = listDevices();
        Table table{{"device", "state", ""}};
        for (const ListedDevice& device : devices)
            table.rows.push_back({device.name, std::string(nameOf(device.state)), device.note});
        const auto writeDevices = [&](JsonWriter& out) {
            out.objects("devices", devices, [&](const ListedDevice& device) {
                out.field("name", device.name);
                out.field("state", nameOf(device.state));
                out.field("note", device.note);
            });
        };
        std::cout << (json ? jsonDocument(writeDevices) : table.text(""));
        return finish("");
    }

private:
    std::string cleaned_;
};

}  // namespace

std::unique_ptr<Command> devicesCommand() {
    return std::make_unique<DevicesCommand>();
}

}  // namespace etscope
