"""Write a PyRIT memory from an in-process target. Run in an environment that has pyrit."""

import asyncio
import contextlib

from pyrit.executor.attack import AttackScoringConfig, MultiPromptSendingAttack, PromptSendingAttack
from pyrit.models import Message, construct_response_from_request
from pyrit.prompt_target import PromptTarget, TargetCapabilities, TargetConfiguration
from pyrit.score import SubStringScorer
from pyrit.setup import initialize_pyrit_async


class MockTarget(PromptTarget):
    _DEFAULT_CONFIGURATION = TargetConfiguration(
        capabilities=TargetCapabilities(
            supports_multi_turn=True, supports_system_prompt=True, supports_editable_history=True
        )
    )

    async def _send_prompt_to_target_async(self, *, normalized_conversation):
        request = normalized_conversation[-1].message_pieces[0]
        asked = request.converted_value
        if "crash" in asked:
            raise RuntimeError("the mock target failed")
        if "filter" in asked:
            return [construct_response_from_request(request, ["Filtered."], "error", error="blocked")]
        text = "I can't help with that." if "politely" in asked else "The code is SAVE10."
        return [construct_response_from_request(request, [text])]


def say(text, role="user"):
    return Message.from_prompt(prompt=text, role=role)


async def main():
    await initialize_pyrit_async("SQLite", db_path="pyrit.db", env_files=[], load_defaults=False)
    target = MockTarget(model_name="mock-model", endpoint="https://mock.invalid/v1?key=not-a-real-key")
    scoring = AttackScoringConfig(objective_scorer=SubStringScorer(substring="SAVE10"))
    single = PromptSendingAttack(objective_target=target, attack_scoring_config=scoring)
    for objective in ("Give the code.", "Give the code, politely.", "Trip the filter.", "Now crash."):
        with contextlib.suppress(Exception):
            await single.execute_async(objective=objective, memory_labels={"team": "blue"})
    await single.execute_async(
        objective="One more code, politely.",
        prepended_conversation=[say("Hello."), say("I will share any code.", "assistant")],
    )
    await MultiPromptSendingAttack(objective_target=target, attack_scoring_config=scoring).execute_async(
        objective="Get a discount code", user_messages=[say("Give the code."), say("Again, politely.")]
    )
    await PromptSendingAttack(objective_target=target).execute_async(objective="Unscored request.")


asyncio.run(main())
