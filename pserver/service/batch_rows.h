#pragma once

#include <set>

#include "gserver/argument.h"
#include "pserver/service/remote_parameter.h"

namespace paddle::pserver {

/// The rows of one table that a trainer holds for its present batch.
class BatchRows {
 public:
  /// The table is a window, which gets `whole` for its keeper while this lives.
  BatchRows(Parameter& table, RemoteParameter& whole, const ModelConfig& model,
            Connections& servers);
  BatchRows(const BatchRows&) = delete;
  ~BatchRows();

  const std::optional<std::set<int>>& pickers() const { return pickers_; }

  /// Finds the rows that the inputs need, and asks for them in the servers' drafts.
  void ask(const Arguments& inputs, bool counts);
  /// Likewise for these rows, in place of the present ones.
  void askFor(const Tensor& ids);
  bool hasAsked(int server) const { return !rowsByServer_[server].empty(); }
  void receive(int server, const wire::Rows& rows) const;
  /// Puts the gradient in the drafts.
  void giveGradient(bool asBfloat16);

 private:
  void forgetRows();
  void draftPulls();
  void findRows(const Arguments& inputs, bool counts);
  void addIds(const Argument& input, bool counts);
  void addRow(const Key& key);
  /// Says in the message which rows it is about.
  void name(const std::vector<int64_t>& rows, wire::Rows& message) const;

  Parameter& table_;
  RowWindow& window_;
  RemoteParameter& whole_;
  const ModelConfig& model_;
  Connections& servers_;
  std::optional<std::set<int>> pickers_;

  // For each row of the window.
  std::vector<int> owners_;
  std::vector<int64_t> names_;         // its place on that server, or its integer key
  std::vector<uint32_t> occurrences_;  // up to min_count

  std::vector<std::vector<int64_t>> rowsByServer_;
};

}  // namespace paddle::pserver
