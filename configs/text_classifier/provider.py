"""Feeds the parts "train" and "test" of a corpus."""

from corpora import load

from paddle.trainer.PyDataProvider2 import *


def open_corpus(settings, corpus, folder, held_out, **_):
    settings.corpus = load(corpus=corpus, folder=folder, held_out=held_out)
    settings.input_types = {
        "words": integer_value_sequence(settings.corpus.vocabulary_size),
        "category": integer_value(len(settings.corpus.categories)),
    }


@provider(init_hook=open_corpus, cache=CacheType.CACHE_PASS_IN_MEM)
def process(settings, part):
    corpus = settings.corpus
    for words, category in corpus.parts[part]:
        yield {"words": corpus.encode(words), "category": corpus.categories.index(category)}
