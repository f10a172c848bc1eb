"""The trainers' written-out arithmetic, against TensorFlow's tape, Keras and enumeration."""

import itertools

import numpy as np
import pytest

from tapewalk.strategies.rl.network import Network, choices, xavier
from tapewalk.strategies.rl.rewards import Ladder, Payoffs, rewards
from tapewalk.strategies.rl.settings import Training

LADDER = Ladder(-1, 1, 0.5)
LENGTH, BATCH, UNITS = 3, 4, 40  # more units than one word has dropout bits


@pytest.fixture(scope="module")
def graph():
    from tapewalk.strategies.rl import tensorflow_ops as graph

    return graph


@pytest.fixture
def problem(graph):
    random = np.random.default_rng(0)

    def normal(*shape):
        return graph.tf.constant(random.normal(0, 0.4, shape), "float32")

    def draws(words, columns):
        noise = random.integers(-(2**31), 2**31, (LENGTH, words, columns), np.int32)
        starts, held = random.integers(0, 17, BATCH, np.int32), random.integers(0, 5, BATCH, np.int32)
        return graph.Draws(*map(graph.tf.constant, (starts, held, noise)))

    data = graph.Data(normal(20, 2), normal(20), normal(20), normal(20), normal(20) ** 2)
    return graph.Weights(normal(UNITS, 8), normal(3, UNITS + 1)), data, draws


def log_odds(tf, weights, indicators, level, words=None):
    """The network as the paper describes it, for one state."""
    state = np.concatenate([indicators, np.eye(5)[level]]).astype("f4")
    hidden = tf.nn.relu(tf.linalg.matvec(weights.hidden[:, :-1], state) + weights.hidden[:, -1])
    if words is not None:
        hidden *= 2 * np.unpackbits(np.array(words).view(np.uint8), bitorder="little")[:UNITS].astype("f4")
    return tf.nn.log_softmax(tf.linalg.matvec(weights.output[:, :-1], hidden) + weights.output[:, -1])


def test_the_papers_loss_and_gradient(graph, problem):
    from tapewalk.strategies.rl import reinforce as paper

    tf, (weights, data, draws) = graph.tf, problem
    draws, settings = draws(3, BATCH), Training(episode_length=LENGTH, batch=BATCH, hidden=UNITS)
    slopes, loss, reward = paper.gradient(weights, data, draws, settings=settings, ladder=LADDER, charged=True)
    actions = paper.play(graph.Layers(weights, True), data, draws, 5)[1].numpy()

    terms, totals = [], []
    with tf.GradientTape() as tape:
        tape.watch(weights)
        for episode, start in enumerate(draws.starts.numpy()):
            path = [int(draws.held[episode])]
            for action in actions[:, episode]:
                path.append(np.clip(path[-1] + action - 1, 0, 4))
            pay = Payoffs(*(values.numpy() for values in data[1:4])).rows(start, start + LENGTH)
            earned = rewards(pay, LADDER.units, path[0], np.array(path[1:]))
            totals.append(earned.sum())
            for now in range(LENGTH):
                logs = log_odds(tf, weights, data.inputs[start + now], path[now], draws.noise[now, 1:, episode])
                terms.append(logs[actions[now, episode]] * (earned[now:] @ 0.9 ** np.arange(LENGTH - now)))
        expected = -tf.reduce_mean(terms)
    assert float(loss) == pytest.approx(float(expected), rel=1e-4)
    assert float(reward) == pytest.approx(np.mean(totals), rel=1e-4)
    for ours, theirs in zip(slopes, tape.gradient(expected, weights), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_actions_are_sampled_with_their_probabilities(graph):
    from tapewalk.strategies.rl import reinforce as paper

    words = np.random.default_rng(0).integers(-(2**31), 2**31, 100_000, np.int32)
    logits = np.log([[0.2], [0.5], [0.3]]).astype("f4") + 100
    shares = np.bincount(paper.sample(graph.tf.constant(logits), graph.tf.constant(words))) / len(words)
    np.testing.assert_allclose(shares, [0.2, 0.5, 0.3], atol=0.005)


def test_the_exact_values_are_those_of_every_sequence_of_actions(graph, problem):
    from tapewalk.strategies.rl import exact_gradient as exact

    tf, (weights, data, draws) = graph.tf, problem
    draws = draws(0, 5 * BATCH)
    settings = Training("exact", episode_length=LENGTH, batch=BATCH, hidden=UNITS, dropout=0, discount=0.8, entropy=0.1)
    slopes, loss, reward = exact.gradient(weights, data, draws, settings=settings, ladder=LADDER)
    move, buy, sell, risk = (values.numpy() for values in data[1:])
    states = list(itertools.product(range(20), range(5)))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(weights)
        logs = tf.stack([log_odds(tf, weights, data.inputs[row], level) for row, level in states])
    odds = np.exp(logs).reshape(20, 5, 3)

    def worth(row, end, level, first):
        """The expected sum of rewards after the action `first`, over all that may follow it."""
        expected = 0
        for later in itertools.product(range(3), repeat=end - row - 1):
            chance, total, held = 1, 0, level
            for now, action in enumerate((first, *later), row):
                chance *= odds[now, held, action] if now > row else 1
                after = np.clip(held + action - 1, 0, 4)
                units, cost = LADDER.units[after], buy[now] * (after > held) + sell[now] * (after < held)
                total += 0.8 ** (now - row) * (units * move[now] - units**2 * risk[now] - cost)
                held = after
            expected += chance * total
        return expected

    values, visits, openings = np.zeros((20, 5, 3), "f4"), np.zeros((20, 5, 1), "f4"), []
    for start, now, level in itertools.product(draws.starts.numpy(), range(LENGTH), range(5)):
        worths = [worth(start + now, start + LENGTH, level, action) for action in range(3)]
        values[start + now, level] += worths
        visits[start + now, level] += 1
        openings += [odds[start, level] @ worths] * (now == 0)
    with tape:
        gains = tf.exp(logs) * (values.reshape(-1, 3) - 0.1 * visits.reshape(-1, 1) * logs)
        expected = -tf.reduce_sum(gains) / visits.sum()
    assert float(reward) == pytest.approx(np.mean(openings), rel=1e-4)
    assert float(loss) == pytest.approx(float(expected), rel=1e-4)
    for ours, theirs in zip(slopes, tape.gradient(expected, weights), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_updates_are_those_of_keras_adam(graph):
    tf, start = graph.tf, np.array([[1.0, -2.0]], "f4")

    def gradient(weights, data, draws):
        return graph.Weights(weights.hidden**3, weights.output), 0.0, 0.0

    update = graph.updater(gradient, 0.1, 0.0)
    state = (graph.Weights(start, start), *[graph.Weights(0 * start, 0 * start)] * 2)
    draws = graph.Draws(*[np.zeros(5, "f4")] * 3)
    for done, count in ((0, 5), (5, 2)):
        state, _ = update(state, None, draws, np.array(done, np.int32), np.array(count, np.int32))

    variable, optimizer = tf.Variable(start), tf.keras.optimizers.Adam(0.1, epsilon=1e-8)
    for _ in range(7):
        optimizer.apply_gradients([(variable**3, variable)])
    np.testing.assert_allclose(state[0].hidden, variable.numpy(), rtol=1e-4)


def test_the_untrained_network_is_the_papers():
    hidden, output = xavier(23, 23, 1, np.random.default_rng(0))
    assert (hidden.shape, output.shape) == ((1, 23, 24), (1, 3, 24))
    for layer, bound in ((hidden, np.sqrt(6 / 46)), (output, np.sqrt(6 / 26))):
        assert not layer[..., -1].any()
        assert 0.9 * bound < abs(layer).max() <= bound


def test_replay_takes_the_action_that_members_find_most_likely_on_average():
    random = np.random.default_rng(0)
    network = Network(random.normal(size=(3, 7, 10)).astype("f4"), random.normal(size=(3, 3, 8)).astype("f4"))
    inputs = random.normal(size=(200, 4)).astype("f4")
    for level in range(5):
        states = np.hstack([inputs, np.tile([*np.eye(5)[level], 1], (200, 1))])
        hidden = np.maximum(network.hidden @ states.T, 0)
        odds = np.exp(network.output[..., :-1] @ hidden + network.output[..., -1:])
        actions = (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0).argmax(axis=0)
        np.testing.assert_array_equal(choices(network, inputs)[:, level], np.clip(level + actions - 1, 0, 4))
