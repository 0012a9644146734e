#pragma once

#include "gserver/layers/pass_type.h"
#include "pserver/service/batch_rows.h"

namespace paddle::pserver {

/// Decides which server holds what.
wire::Group planGroup(const OptimizationConfig& config, const ParameterList& parameters,
                      int servers);

/// The trainer's side of a HeldGroup.
class RemoteGroup {
 public:
  /// `parameters` are those of group `number` of the setup.
  RemoteGroup(Connections& servers, const wire::Setup& setup, int number, ParameterList parameters,
              const ModelConfig& model, const RemoteUpdaterOptions& options);

  /// Without inputs, it only takes part in what the others need.
  void prefetch(const Arguments* inputs, PassType pass);
  /// Takes the gradient, and begins to send it.
  void push(Parameter& parameter);
  /// Brings the new values. Returns the step's samples, if there was one.
  std::optional<int64_t> commit(std::optional<int64_t> samples, std::optional<int> pass);
  /// FETCH, CATCH_UP or FINISH_PASS, and then the values that training is to read.
  void askAndFetch(Request::Kind kind);
  /// Averages come as floats.
  void useAverages(bool uses);

  /// Gives the servers trainer 0's values, and its `saved` state if any; then all get the values.
  /// `beside` is the state of the updater of the model's other parameters.
  void start(const StateReader* saved, const std::string& prefix, const StateEntries& beside = {});
  /// `checkpoint` is set if the servers are to save the tables as shards.
  void save(StateWriter& state, const std::string& prefix, const StateEntries& beside,
            const std::optional<std::string>& checkpoint);

 private:
  /// The state on all servers together, and the width of each tensor among it.
  struct Description {
    StateEntries entries;
    std::map<std::string, int64_t> widths;
  };

  Connections& servers() const { return context_.servers; }
  /// A dense parameter's values or gradient: the rows that the server has.
  Tensor partOf(int number, const Tensor& whole, int server) const;
  void sendPulls(bool admits);
  void receiveRows();
  /// During forward, for a layer that chooses its rows.
  void fetchRows(BatchRows& table, const Tensor& ids);
  void receiveValues();
  Description describe(const StateEntries& beside);
  void restore(const StateReader& saved, const std::string& prefix, const StateEntries& beside);
  void saveShards(const std::filesystem::path& staging, const std::string& checkpoint);

  RemoteParameter::Context context_;
  const ModelConfig& model_;
  ParameterList parameters_;
  std::map<std::string, int> numbers_;
  std::deque<RemoteParameter> wholes_;
  std::map<int, BatchRows> tables_;
  /// The data layers that pick rows, by their place among the inputs.
  std::map<int, const LayerConfig*> pickers_;
  bool isAsynchronous_;
  bool sendsBfloat16_;
  bool fetchesBfloat16_;
  bool isAveraged_;
  bool admitsKeys_ = false;
};

}  // namespace paddle::pserver
