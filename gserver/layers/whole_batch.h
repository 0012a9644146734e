#pragma once

namespace paddle {

/// Marks a step that numbers or counts the samples of its batch. A network that has one gives other
/// results if devices share out the batch, so they do not.
class NeedsWholeBatch {};

}  // namespace paddle
