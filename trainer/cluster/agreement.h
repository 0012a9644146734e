#pragma once

// What the trainers of a job must have in common. All of them call each of these.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "trainer/job.h"
#include "trainer/starting_point.h"

namespace paddle {

/// Names, each with this trainer's value.
using NamedSettings = std::vector<std::pair<std::string, std::string>>;

/// An Error that names the first setting in which two trainers differ.
void requireSameInTeam(Team& team, const NamedSettings& settings);

/// Compares the config and the flags, as far as they decide what the trainers do together.
void requireSameJob(const Job& job);

void requireSameStart(Team& team, const StartingPoint& start);

/// Returns the seed of trainer 0.
uint64_t agreeOnSeed(Team& team, uint64_t own);

/// Gives everyone the moving statistics of batch normalisation of the first trainer that
/// `hasTrained`, so that all score the model that is saved. Training itself never reads them.
void shareStatistics(Team& team, const NeuralNetwork& network, bool hasTrained);

/// A short text that differs if the bytes do.
std::string fingerprintOf(const std::string& bytes);

}  // namespace paddle
