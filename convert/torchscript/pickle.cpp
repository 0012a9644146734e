#include "convert/torchscript/pickle.h"

#include <bit>

#include "convert/torchscript/stored_tensors.h"
#include "utils/error.h"

namespace paddle::convert::script {
namespace {

enum Opcode : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  NoneValue = 'N',
  BinPersistentId = 'Q',
  Reduce = 'R',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  GlobalName = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  TupleOfMark = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Protocol = 0x80,
  NewObject = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
};

template <class T>
T as(const Object& object) {
  require(is<T>(object), "found {} where {} was expected", describe(object), describe(T{}));
  return std::get<T>(object);
}

const Objects& tupleOf(const Object& object, size_t leastItems) {
  const Objects& items = as<Tuple>(object).of->items;
  require(items.size() >= leastItems, "a tuple has {} items; expected {}", items.size(),
          leastItems);
  return items;
}

Lengths lengthsIn(const Object& tuple) {
  const Objects& items = tupleOf(tuple, 0);
  require(items.size() <= Shape::kMostAxes, "a tensor has {} axes; the limit is {}", items.size(),
          Shape::kMostAxes);
  Lengths lengths;
  for (const Object& item : items) lengths.push_back(as<int64_t>(item));
  return lengths;
}

Object textObject(std::string_view bytes) {
  return bytes.size() <= Heap::kLongestText ? Object(bytes) : Broken{"so long a string"};
}

class Unpickler {
 public:
  Unpickler(std::string_view bytes, StoredTensors& tensors, Heap& heap)
      : rest_(bytes), tensors_(tensors), heap_(heap) {}

  Object read() {
    for (auto opcode = Opcode(littleEndian(1)); opcode != Stop; opcode = Opcode(littleEndian(1))) {
      heap_.spend(1);
      step(opcode);
    }
    return pop();
  }

 private:
  void step(Opcode opcode) {
    switch (opcode) {
      case Stop:
        return;
      case Protocol:
        take(1);
        return;
      case Mark:
        return marks_.push_back(stack_.size());
      case NoneValue:
        return push(None{});
      case NewTrue:
      case NewFalse:
        return push(opcode == NewTrue);
      case BinInt1:
        return push(int64_t(littleEndian(1)));
      case BinInt2:
        return push(int64_t(littleEndian(2)));
      case BinInt:
        return push(signedInteger(4));
      case Long1:
        return push(signedInteger(littleEndian(1)));
      case BinFloat:
        return push(std::bit_cast<double>(__builtin_bswap64(littleEndian(8))));
      case BinUnicode:
        return push(textObject(take(littleEndian(4))));
      case EmptyList:
        return push(heap_.list({}));
      case EmptyDict:
        return push(heap_.dict({}));
      case EmptyTuple:
        return push(heap_.tuple({}));
      case Tuple1:
      case Tuple2:
      case Tuple3:
        return push(heap_.tuple(pop(opcode - Tuple1 + 1)));
      case TupleOfMark:
        return push(heap_.tuple(popToMark()));
      case Append:
        return extend<List>(pop(1));
      case Appends:
        return extend<List>(popToMark());
      case SetItem:
        return extend<Dict>(pop(2));
      case SetItems:
        return extend<Dict>(popToMark());
      case BinPut:
      case LongBinPut:
        memo_[littleEndian(opcode == BinPut ? 1 : 4)] = top();
        return;
      case BinGet:
      case LongBinGet:
        return recall(littleEndian(opcode == BinGet ? 1 : 4));
      case GlobalName: {
        const std::string_view module = line();
        return push(Global{heap_.text(fmt::format("{}.{}", module, line()))});
      }
      case BinPersistentId:
        return;  // its tuple describes a storage
      case NewObject:
        return push(heap_.instance(as<Global>(pop(2)[0]).of));
      case Build:
        return build(pop());
      case Reduce: {
        const Objects call = pop(2);
        return push(reduce(as<Global>(call[0]).of, call[1]));
      }
    }
    fail("it has the opcode {:#04x}, which TorchScript does not write", int{opcode});
  }

  Object reduce(std::string_view function, const Object& arguments) {
    if (function == "torch._utils._rebuild_tensor_v2") {
      const Objects& tensor = tupleOf(arguments, 5);
      const Objects& storage = tupleOf(tensor[0], 3);
      return tensors_.read({as<std::string_view>(storage[2]), as<Global>(storage[1]).of,
                            as<int64_t>(tensor[1]), lengthsIn(tensor[2]), lengthsIn(tensor[3])},
                           as<bool>(tensor[4]));
    }
    if (function == "collections.OrderedDict") return heap_.dict({});
    if (function.starts_with("__torch__.")) return arguments;  // of an enumeration, the value
    if (function == "torch.device" || function == "torch.jit._pickle.restore_type_tag" ||
        (function.starts_with("torch.jit._pickle.build_") && function.ends_with("list"))) {
      return tupleOf(arguments, 1)[0];
    }
    fail("it names the function {}, which is not supported", function);
  }

  void build(const Object& state) {
    Instance& instance = *as<Instance*>(top());
    require(is<Dict>(state), "{} stores its state in a form of its own, as quantized modules do",
            instance.type);
    const Objects& items = cellOf(state)->items;
    for (size_t i = 0; i < items.size(); i += 2) {
      instance.order.push_back(as<std::string_view>(items[i]));
      heap_.attribute(instance, instance.order.back())->items = {items[i + 1]};
    }
  }

  template <class Container>
  void extend(const Objects& more) {
    Objects& items = as<Container>(top()).of->items;
    require(is<List>(top()) || more.size() % 2 == 0, "a dict has a key without a value");
    items.insert(items.end(), more.begin(), more.end());
  }

  void recall(uint64_t key) {
    const auto found = memo_.find(key);
    require(found != memo_.end(), "it refers to object {}, which it has not stored", key);
    push(found->second);
  }

  std::string_view take(size_t count) {
    require(count <= rest_.size(), "it is cut short");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  uint64_t littleEndian(size_t bytes) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; ++i) value |= uint64_t{uint8_t(take(1)[0])} << (8 * i);
    return value;
  }

  int64_t signedInteger(size_t bytes) {
    require(bytes <= 8, "it has an integer of {} bytes; the limit is 8", bytes);
    const size_t unused = 64 - 8 * bytes;
    return bytes == 0 ? 0 : int64_t(littleEndian(bytes) << unused) >> unused;
  }

  void push(const Object& object) { stack_.push_back(object); }
  Object pop() { return pop(1)[0]; }

  const Object& top() const {
    require(!stack_.empty(), "an opcode lacks its operands");
    return stack_.back();
  }

  Objects pop(size_t count) {
    require(count <= stack_.size(), "an opcode lacks its operands");
    Objects items(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Objects popToMark() {
    require(!marks_.empty() && marks_.back() <= stack_.size(), "an opcode lacks its mark");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  std::string_view rest_;
  StoredTensors& tensors_;
  Heap& heap_;
  Objects stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Object> memo_;
};

}  // namespace

Object unpickle(const Members& members, const std::string& name, Heap& heap) {
  const auto member = members.find(name + ".pkl");
  require(member != members.end(), "it has no {}.pkl; expected a file from torch.jit.save", name);
  StoredTensors tensors(members, name, heap);
  return inContext(member->first, [&] { return Unpickler(member->second, tensors, heap).read(); });
}

}  // namespace paddle::convert::script
