#include "core/formats/executorch/program_roles.h"

#include <algorithm>
#include <map>

#include "core/formats/executorch/op_name.h"

namespace etscope {
namespace {

/// A kernel's list ends with its out arguments and then its return value, which repeats them.
void separateKernel(const Method& method, Instruction& call) {
    std::vector<int>& args = call.inputs;
    if (args.empty()) return;
    const std::string_view name = withoutNamespace(call.name);
    if (name.starts_with("et_copy_index")) {
        call.outputs = {args.front()};
        call.inPlace = true;
        return;
    }
    call.outputs = method.expanded({args.back()});
    std::erase(call.outputs, -1);
    args.pop_back();
    call.inPlace = name.substr(0, name.find('.')).ends_with('_') && !name.ends_with("out") && !args.empty();
    if (call.inPlace || args.empty()) return;
    const auto count = std::ssize(call.outputs);
    if (method.expanded({args.back()}) == call.outputs) {
        call.returnsList = method.values[args.back()].kind == ProgramValue::Kind::TensorList;
        args.pop_back();
    } else if (count <= std::ssize(args) && std::equal(call.outputs.begin(), call.outputs.end(), args.end() - count)) {
        args.erase(args.end() - count, args.end());
    }
}

/// Tells a delegate's outputs from its inputs by what has been written before and what is read later.
class DelegateRoles {
public:
    explicit DelegateRoles(const Method& method)
        : method_(method), written_(method.values.size()), lastUse_(method.values.size()) {
        for (std::size_t at = 0; at < method.instructions.size(); ++at) {
            for (const int id : method.expanded(method.instructions[at].inputs)) {
                if (id >= 0) lastUse_[id] = at;
            }
        }
        for (const int id : method.outputs) lastUse_[id] = method.instructions.size();
        for (const int id : method.inputs) write(id);
    }

    std::size_t outputCount(const Instruction& call, std::size_t at) const {
        std::size_t count = std::min<std::size_t>(1, call.inputs.size());
        while (count + 1 < call.inputs.size() && isOutput(call.inputs[call.inputs.size() - 1 - count], at)) ++count;
        return count;
    }

    void record(const Instruction& call) {
        for (const int id : method_.expanded(call.inputs)) {
            if (id < 0) continue;
            if (const auto found = tenants_.find(method_.values[id].address()); found != tenants_.end())
                found->second.read = true;
        }
        for (const int id : call.outputs) write(id);
    }

private:
    struct Tenant {
        std::uint64_t bytes = 0;
        bool read = false;
    };

    void write(int id) {
        written_[id] = true;
        const ProgramValue& value = method_.values[id];
        if (value.storage == ProgramValue::Storage::Planned) tenants_[value.address()] = {value.tensor.extent()};
    }

    bool isOutput(int id, std::size_t at) const {
        const ProgramValue& value = method_.values[id];
        if (written_[id] || value.kind != ProgramValue::Kind::Tensor || value.isConstant() || value.tensor.hasData())
            return false;
        const auto tenant = tenants_.find(value.address());
        if (tenant == tenants_.end() || tenant->second.bytes != value.tensor.extent()) return true;
        // Either an elided view of the tenant or a result that reuses its memory.
        return tenant->second.read && lastUse_[id] > at;
    }

    const Method& method_;
    std::vector<bool> written_;
    std::vector<std::size_t> lastUse_;
    std::map<std::pair<std::uint32_t, std::uint64_t>, Tenant> tenants_;
};

}  // namespace

void separateOutputs(Method& method) {
    for (Instruction& call : method.instructions) {
        if (call.kind == OpKind::Kernel) separateKernel(method, call);
    }
    DelegateRoles roles(method);
    for (std::size_t at = 0; at < method.instructions.size(); ++at) {
        Instruction& call = method.instructions[at];
        if (call.kind == OpKind::Delegate) call.setOutputCount(roles.outputCount(call, at));
        roles.record(call);
    }
}

}  // namespace etscope
