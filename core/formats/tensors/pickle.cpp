#include "core/formats/tensors/pickle.h"

#include <bit>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/limits.h"
#include "core/base/text.h"

namespace etscope {
namespace {

using PickleKind = Pickle::Kind;
using Ids = std::vector<std::uint32_t>;

class PickleReader {
public:
    explicit PickleReader(Bytes bytes)
        : rest_(bytes), size_(bytes.size()), copyBudget_(limits::expansion * bytes.size()) {}

    Pickle read() {
        for (auto opcode = number<std::uint8_t>(); opcode != '.'; opcode = number<std::uint8_t>()) {
            if (!readScalar(opcode) && !readContainer(opcode) && !readReference(opcode))
                fail("its pickle uses the opcode 0x{:02x}, which tensors do not need", opcode);
        }
        pickle_.root = top();
        pickle_.size = size_ - rest_.size();
        return std::move(pickle_);
    }

private:
    bool readScalar(std::uint8_t opcode) {
        switch (opcode) {
        case 'N': push({}); break;
        case 0x88: push({PickleKind::Integer, 1}); break;
        case 0x89: push({PickleKind::Integer, 0}); break;
        case 'K': push({PickleKind::Integer, number<std::uint8_t>()}); break;
        case 'M': push({PickleKind::Integer, number<std::uint16_t>()}); break;
        case 'J': push({PickleKind::Integer, number<std::int32_t>()}); break;
        case 0x8a: pushLong(take(number<std::uint8_t>())); break;
        case 'G': push({PickleKind::Real, 0, std::bit_cast<double>(__builtin_bswap64(number<std::uint64_t>()))}); break;
        case 0x8c:
        case 'C':
        case 'U': pushText(number<std::uint8_t>()); break;
        case 'X':
        case 'B':
        case 'T': pushText(number<std::uint32_t>()); break;
        case 0x8d:
        case 0x8e: pushText(number<std::uint64_t>()); break;
        default: return false;
        }
        return true;
    }

    bool readContainer(std::uint8_t opcode) {
        switch (opcode) {
        case '(': marks_.push_back(stack_.size()); break;
        case ')':
        case ']':
        case 0x8f: push({PickleKind::Sequence}); break;
        case '}': push({PickleKind::Dict}); break;
        case 0x85:
        case 0x86:
        case 0x87: push({.kind = PickleKind::Sequence, .items = pop(opcode - 0x84U)}); break;
        case 't':
        case 0x91: push({.kind = PickleKind::Sequence, .items = popToMark()}); break;
        case 'a': extend(pop(1)); break;
        case 's': extend(pop(2)); break;
        case 'e':
        case 'u':
        case 0x90: extend(popToMark()); break;
        default: return false;
        }
        return true;
    }

    bool readReference(std::uint8_t opcode) {
        switch (opcode) {
        case 0x80: take(1); break;  // the protocol's number
        case 0x95: take(8); break;  // a frame's length
        case 'q': memo_[number<std::uint8_t>()] = top(); break;
        case 'r': memo_[number<std::uint32_t>()] = top(); break;
        case 0x94: memo_.emplace(memo_.size(), top()); break;
        case 'h': recall(number<std::uint8_t>()); break;
        case 'j': recall(number<std::uint32_t>()); break;
        case 'b': pop(1); break;  // an object's attributes
        case 'c': {
            const std::string module = line();
            push({.kind = PickleKind::Global, .text = module + " " + line()});
            break;
        }
        case 0x93: {
            const Ids parts = pop(2);
            push({.kind = PickleKind::Global, .text = copyOf(parts[0]).text + " " + copyOf(parts[1]).text});
            break;
        }
        case 'R':
        case 0x81: {
            const Ids parts = pop(2);
            const std::string name = copyOf(parts[0]).text;
            push(name == "collections OrderedDict"
                     ? Pickle::Object{PickleKind::Dict}
                     : Pickle::Object{.kind = PickleKind::Call, .text = name, .items = copyOf(parts[1]).items});
            break;
        }
        case 'Q': push({.kind = PickleKind::Persistent, .items = copyOf(pop(1)[0]).items}); break;
        default: return false;
        }
        return true;
    }

    Bytes take(std::uint64_t count) {
        if (count > rest_.size()) fail("its pickle is cut short");
        const Bytes taken = rest_.first(count);
        rest_ = rest_.subspan(count);
        return taken;
    }
    template <typename T>
    T number() {
        return load<T>(take(sizeof(T)).data());
    }
    std::string line() {
        std::string text(asText(take(asText(rest_).find('\n'))));
        take(1);
        return text;
    }

    void push(Pickle::Object object) {
        if (pickle_.objects.size() >= limits::pickleObjects)
            fail("its pickle holds more than {} objects, which is the limit", grouped(limits::pickleObjects));
        stack_.push_back(static_cast<std::uint32_t>(pickle_.objects.size()));
        pickle_.objects.push_back(std::move(object));
    }
    void pushText(std::uint64_t length) { push({.kind = PickleKind::Text, .text = std::string(asText(take(length)))}); }
    void pushLong(Bytes digits) {
        if (digits.size() > 8) return push({});
        std::uint64_t bits = !digits.empty() && digits.back() >= 0x80 ? ~std::uint64_t{0} : 0;
        for (std::size_t i = digits.size(); i-- > 0;) bits = bits << 8U | digits[i];
        push({PickleKind::Integer, static_cast<std::int64_t>(bits)});
    }
    std::uint32_t top() const {
        if (stack_.empty()) fail("its pickle is damaged: the stack runs empty");
        return stack_.back();
    }
    Ids pop(std::size_t count) {
        if (count > stack_.size()) fail("its pickle is damaged: the stack runs empty");
        Ids items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
        stack_.resize(stack_.size() - count);
        return items;
    }
    Ids popToMark() {
        if (marks_.empty()) fail("its pickle is damaged: a mark is missing");
        const std::size_t mark = marks_.back();
        marks_.pop_back();
        return pop(stack_.size() - mark);
    }
    void extend(const Ids& items) {
        Ids& all = pickle_.objects[top()].items;
        all.insert(all.end(), items.begin(), items.end());
    }
    void recall(std::uint64_t key) {
        const auto found = memo_.find(key);
        if (found == memo_.end()) fail("its pickle is damaged: it recalls an object that it never stored");
        stack_.push_back(found->second);
    }
    /// A two-byte reference can name a large object, so copies are rationed.
    Pickle::Object copyOf(std::uint32_t id) {
        const Pickle::Object& object = pickle_.objects[id];
        const std::size_t cost = object.text.size() + object.items.size();
        if (cost > copyBudget_) fail("its pickle refers to the same data over and over");
        copyBudget_ -= cost;
        return object;
    }

    Bytes rest_;
    std::size_t size_;
    std::size_t copyBudget_;
    Pickle pickle_;
    Ids stack_;
    std::vector<std::size_t> marks_;
    std::unordered_map<std::uint64_t, std::uint32_t> memo_;
};

}  // namespace

Pickle readPickle(Bytes bytes) {
    return PickleReader(bytes).read();
}

}  // namespace etscope
