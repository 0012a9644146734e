#include "trainer/ignored_flags.h"

namespace paddle {

IgnoredFlags ignoredFlags() {
  IgnoredFlags flags;
  using Names = std::initializer_list<const char*>;
  const auto add = [&](const char* reason, Names switches, Names others) {
    for (const char* name : switches) flags[name] = {true, reason};
    for (const char* name : others) flags[name] = {false, reason};
  };

  add("it tuned the internals of PaddlePaddle",
      {"use_mkldnn", "use_nnpack", "nnpack_allocate_outside", "rnn_use_batch",
       "allow_only_one_model_on_one_gpu", "thread_local_rand_use_global_seed",
       "layer_stack_error_only_current_thread", "test_all_data_in_one_period"},
      {"nnpack_num_threads", "pool_limit_size", "enable_grad_share", "grad_share_block_num",
       "enable_parallel_vector", "cudnn_conv_workspace_limit_in_mb", "cuda_dir", "cudnn_dir",
       "warpctc_dir", "lapack_dir", "profile_signal", "profile_data_file", "comment"});
  add("set PYTHONPATH or PADDLE_PYTHON instead", {}, {"python_path", "python_bin"});
  add("--predict_output_dir writes the outputs", {}, {"feat_file"});
  add("the log always goes to stderr", {"logtostderr", "alsologtostderr"}, {"stderrthreshold"});
  add("the log has one level of detail", {}, {"v", "vmodule"});
  add("no layer of this build reads it", {}, {"diy_beam_search_prob_so"});
  add("it tuned the parameter servers of PaddlePaddle",
      {"use_old_updater", "small_messages", "check_sparse_distribution_in_pserver",
       "show_check_sparse_distribution_log"},
      {"rdma_tcp", "sock_send_buf_size", "sock_recv_buf_size", "sock_listen_queue_size",
       "parallel_thread_num", "log_period_server", "check_sparse_distribution_batches",
       "check_sparse_distribution_ratio", "check_sparse_distribution_unbalance_degree"});
  return flags;
}

}  // namespace paddle
