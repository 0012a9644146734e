"""A made-up click log, the same on every run.

What matters most is whether an ad's style is to the user's taste. Half of the ads suit each user
and half of the users each ad, so no weight for a user or an ad alone can tell.
"""

import math
import random

from paddle.trainer.PyDataProvider2 import *

USERS, ADS, TOPICS, CONTEXTS = 40, 30, 20, 100
SAMPLES = {"train": 6000, "test": 2000}


def sign(number):
    return 1 if number % 2 else -1


@provider(
    input_types={
        "user": integer_value(USERS),
        "ad": integer_value(ADS),
        "topics": integer_value_sequence(TOPICS),
        "numbers": dense_vector(2),
        "context": sparse_binary_vector(CONTEXTS),
        "clicked": integer_value(2),
    },
    cache=CacheType.CACHE_PASS_IN_MEM,
)
def process(settings, part):
    draw = random.Random(part)
    for _ in range(SAMPLES[part]):
        user, ad = draw.randrange(USERS), draw.randrange(ADS)
        topics = draw.sample(range(TOPICS), draw.randrange(4))
        price, rank = draw.gauss(0, 1), draw.gauss(0, 1)
        context = draw.sample(range(CONTEXTS), 3)
        logit = 2 * sign(user) * sign(ad) - 0.5 * price - 0.3 * rank - 1
        logit += 0.3 * sum(map(sign, topics)) + 0.1 * sum(map(sign, context))
        yield {
            "user": user,
            "ad": ad,
            "topics": topics,
            "numbers": [price, rank],
            "context": context,
            "clicked": int(draw.random() < 1 / (1 + math.exp(-logit))),
        }
