"""The loss against the paper's equations, written out token by token on the stock models."""

import pytest
import tiny
import torch
from torch.distributions import Normal, kl_divergence
from transformers import AutoModel

from modeling_emoelicitor.branches import Sections
from modeling_emoelicitor.layout import IGNORED, LABEL

FOUR_ROWS = [tiny.ROWS[0], tiny.ROWS[4], tiny.ROWS[6], tiny.ROWS[9]]


def stock_states(model, tokens, sees):
    """`sees(i, j)` says whether token i may see token j."""
    config = model.config.text_config
    stock = AutoModel.from_config(type(config).from_dict(config.to_dict()), attn_implementation="eager").eval()
    stock.load_state_dict(model.backbone.base_model.state_dict())
    ids, types = torch.tensor(tokens).T
    embeddings = (stock.get_input_embeddings()(ids) + model.type_embedding.weight[types])[None]
    hidden = torch.tensor([[not sees(i, j) for j in range(len(ids))] for i in range(len(ids))]).float()[None]
    mask = {"perm_mask": hidden} if config.model_type == "xlnet" else {"attention_mask": hidden[None] * -1e30}
    return stock(inputs_embeds=embeddings, **mask).last_hidden_state[0]


def normal(output):
    mean, raw = output.chunk(2)
    return Normal(mean, (8 * torch.tanh(raw / 8)).exp().sqrt())


def literal_parts(model, batch, row, noise):
    length = int(batch["attention_mask"][row].sum())
    tokens = list(zip(*(batch[name][row, :length].tolist() for name in ("input_ids", "token_type_ids")), strict=True))
    columns = (batch["labels"][row] != IGNORED).nonzero()[:, 0].tolist()
    before, following = tokens[: columns[0] - 1], tokens[columns[-1] + 1 :]
    y = tokens[columns[0] - 1 : columns[-1] + 1]  # [s] ... [/s]
    context = before[: [token_type for _, token_type in before].index(LABEL)]
    unlabelled = [token for token in before if token[1] != LABEL]
    both_ways = model.config.text_config.model_type == "xlnet"

    d = stock_states(model, before + y[:-1], lambda i, j: j <= i or (both_ways and j < len(before)))  # Eq. 9
    e = stock_states(model, unlabelled + y + following, lambda i, j: j <= i or both_ways or i >= len(context))  # Eq. 5
    d, e = d[len(before) :], e[len(unlabelled) :]  # Eq. 6
    head, b_o = model.latent_head, model.output_bias
    w_o1 = (model.backbone.get_output_embeddings() or model.get_input_embeddings()).weight[: len(b_o)]

    def log_probabilities(state, z):
        g = torch.tanh(head.combination.weight @ torch.cat([state, z]))  # Eq. 12
        o = torch.cat([w_o1, head.output.weight], 1) @ torch.cat([state, g]) + b_o  # Eq. 13
        return o.log_softmax(0)  # Eq. 14

    lm = kl = auxiliary = from_prior = torch.tensor(0.0)
    for t in range(1, len(y)):
        target = y[t][0]
        if head is None:
            lm = lm + (w_o1 @ d[t - 1] + b_o).log_softmax(0)[target]  # Eq. 3 and 4
            from_prior = lm
            continue
        if model.config.latents == "sequential" or t == 1:
            q = normal(head.posterior(e[t if model.config.latents == "sequential" else 0]))  # Eq. 7
            if model.config.latent_recipe == "budget":
                words = [target] if model.config.latents == "sequential" else [word for word, _ in y[1:]]
                q = Normal(q.mean + head.auxiliary.weight[words].sum(0), q.stddev)
            p = normal(head.prior(d[t - 1]))  # Eq. 10 and 11
            z = q.mean + q.stddev * noise[row, columns[t - 1]]  # Eq. 8
            kl = kl + kl_divergence(q, p).sum()  # Eq. 18
        lm = lm + log_probabilities(d[t - 1], z)[target]  # Eq. 17
        from_prior = from_prior + log_probabilities(d[t - 1], p.mean)[target]
        auxiliary = auxiliary + (head.auxiliary.weight @ z + b_o).log_softmax(0)[target]  # Eq. 15 and 16
    return torch.stack([-lm, kl, -auxiliary, -from_prior]), len(y) - 1


def ours_and_literal(model, tokenizer):
    """The loss at a KL weight of 0.3, with each example's literal parts, which ours must equal, and reply length."""
    batch = tiny.collate(model, tokenizer, FOUR_ROWS)
    noise = torch.randn(*batch["input_ids"].shape, 4)
    output = model(**batch, kl_weight=0.3, latent_noise=noise)

    parts, lengths = zip(*(literal_parts(model, batch, row, noise) for row in range(4)), strict=True)
    ours = torch.stack([output.reconstruction_loss, output.kl_loss, output.auxiliary_loss, output.prior_loss], 1)
    torch.testing.assert_close(ours, torch.stack(parts), rtol=1e-4, atol=1e-4)
    return output.loss, torch.stack(parts), torch.tensor(lengths)


@pytest.mark.parametrize("latents", ["sequential", "single", "none"])
def test_the_loss_is_the_papers(backbone, latents):
    model = tiny.random_model(backbone, latents=latents, auxiliary_weight=0.7, latent_recipe="paper")
    loss, parts, lengths = ours_and_literal(*model)
    expected = (parts * torch.tensor([1, 0.3, 0.7, 0])).sum() / lengths.sum()
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("latents", ["sequential", "single"])
def test_by_default_only_the_kl_beyond_each_examples_budget_counts(backbone, latents):
    model, tokenizer = tiny.random_model(backbone, latents=latents, auxiliary_weight=0.7)
    output = model(**tiny.collate(model, tokenizer, FOUR_ROWS))
    model.config.kl_budget = (output.kl_loss / output.reply_lengths).mean().item()  # some rows are on each side
    loss, parts, lengths = ours_and_literal(model, tokenizer)
    parts[:, 1] = (parts[:, 1] - model.config.kl_budget * lengths).clamp(min=0)
    expected = (parts * torch.tensor([1, 0.3 + 1 + 0.7, 0.7, 1])).sum() / lengths.sum()
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=1e-4)


def branch_states(model, tokenizer, **changes):
    batch = tiny.collate(model, tokenizer, [tiny.ROWS[6] | changes, tiny.ROWS[1]])
    sections = Sections(batch["token_type_ids"], batch["attention_mask"].bool(), batch["labels"])
    reads = [(sections.prior(), sections.predicting), (sections.posterior(), sections.reply)]
    return [states[:3] for states in model.read_branches(batch["input_ids"], batch["token_type_ids"], sections, reads)]


@pytest.mark.parametrize("change", [{"response": "that is your lunch"}, {"next_utterance": "who did you play"}])
def test_the_future_reaches_the_posterior_but_not_the_prior(backbone, change):
    model, tokenizer = tiny.random_model(backbone)
    (prior, posterior), (new_prior, new_posterior) = (branch_states(model, tokenizer, **c) for c in ({}, change))
    torch.testing.assert_close(new_prior, prior)
    assert ((new_posterior - posterior).abs().amax(1) > 1e-3).all()


def test_without_the_next_utterance_only_its_label_counts(backbone):
    model, tokenizer = tiny.random_model(backbone, use_next_utterance=False)
    same, other_text, other_label = (
        branch_states(model, tokenizer, **change)[1] for change in ({}, {"next_utterance": "no"}, {"reaction": "😂"})
    )
    assert torch.equal(other_text, same)
    assert not torch.allclose(other_label, same, atol=1e-3)


def test_the_reaction_head_sees_neither_label_nor_next_utterance(backbone):
    model, tokenizer = tiny.random_model(backbone, **tiny.STEERABLE)

    def loss(**changes):
        batch = tiny.collate(model, tokenizer, [tiny.ROWS[6] | changes])
        return model(**batch | {"reaction_ids": torch.tensor([0])}).reaction_loss

    torch.testing.assert_close(loss(reaction="😂", next_utterance="the cat"), loss())
    assert not torch.allclose(loss(response="the cat"), loss(), atol=1e-3)


def test_a_packed_batch_equals_its_rows_alone(backbone):
    model, tokenizer = tiny.random_model(backbone, **tiny.STEERABLE)
    rows = [*tiny.ROWS, *(tiny.ROWS[i % 3 * 4] for i in range(18))]  # the last ones share a context

    def parts(rows):
        batch = tiny.collate(model, tokenizer, rows)
        output = model(**batch, latent_noise=torch.ones(*batch["input_ids"].shape, 4))
        return torch.stack([output.reconstruction_loss, output.kl_loss, output.reaction_loss], 1)

    torch.testing.assert_close(parts(rows), torch.cat([parts([row]) for row in rows]), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("latents", ["sequential", "single", "none"])
def test_the_prior_loss_is_what_generation_would_give(backbone, latents):
    model, tokenizer = tiny.random_model(backbone, latents=latents)
    model.config.control_token_ids = []
    batch = tiny.collate(model, tokenizer, [tiny.ROWS[6]])
    end = int((batch["labels"][0] != IGNORED).nonzero().max())
    logits = model(batch["input_ids"][:, :end], token_type_ids=batch["token_type_ids"][:, :end]).logits
    expected = torch.nn.functional.cross_entropy(logits[0], batch["labels"][0, 1 : end + 1], reduction="sum")
    torch.testing.assert_close(model(**batch).prior_loss[0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("autocast", [True, False])
def test_bfloat16_is_close_to_float32(backbone, autocast):
    model, tokenizer = tiny.new_model(backbone, reaction_loss_weight=1.0)
    batch = tiny.collate(model.train(), tokenizer)
    batch["latent_noise"] = torch.randn(*batch["input_ids"].shape, 4)
    expected = model(**batch).loss
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        output = (model if autocast else model.bfloat16())(**batch)
    output.loss.backward()
    assert output.kl_loss.dtype == torch.float32
    assert output.loss.item() == pytest.approx(expected.item(), rel=0.03)
    assert model.eval().generate(**tiny.prompts(tokenizer), max_new_tokens=3).shape[0] == 4


@pytest.mark.parametrize(("posterior", "prior"), [(60, 60), (60, -60), (-60, 60)])
def test_extreme_log_variances_give_a_finite_loss(backbone_folder, posterior, prior):
    model, tokenizer = tiny.new_model(backbone_folder("xlnet"))
    model.latent_head.posterior.bias.data[4:] = posterior
    model.latent_head.prior[-1].bias.data[4:] = prior
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.train()(**tiny.collate(model, tokenizer)).loss
    loss.backward()
    assert loss.isfinite()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
