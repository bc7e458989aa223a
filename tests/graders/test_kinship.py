import pytest

from regrade.graders.kinship import related

R1_ON_QWEN = ["deepseek-r1:8b", "architecture:qwen3"]
R1_ON_LLAMA = ["deepseek-r1:8b", "architecture:llama"]


@pytest.mark.parametrize(
    ("lineage", "target", "family"),
    [
        (R1_ON_QWEN, "Qwen/Qwen2.5-7B-Instruct", "Qwen"),
        (R1_ON_QWEN, "qwen_7b_chat", "Qwen"),
        (R1_ON_QWEN, "runs/qwen2-7b/checkpoint-500", "Qwen"),
        (R1_ON_QWEN, "deepseek-chat", "DeepSeek"),
        (R1_ON_QWEN, "llama2_7b", None),
        (R1_ON_LLAMA, "vicuna_13b_v1_5", "Llama"),
        (R1_ON_LLAMA, "qwen2.5:7b", None),
        (R1_ON_LLAMA, "ollama/mistral", None),
        (R1_ON_LLAMA, "llama.cpp/gemma-2", None),
        (["deepseek-ai/DeepSeek-R1-Distill-Llama-8B"], "Meta-Llama-3-8B", "Llama"),
        (["deepseek-ai/DeepSeek-R1-Distill-Llama-8B"], "qwq:32b", None),
        (["llama3.1:8b", "architecture:llama"], "deepseek-r1:8b", "Llama"),
        (["qwen3:8b"], "deepseek-r1:8b", "Qwen"),
        (["qwen3:8b"], "ollama/deepseek-r1", "Qwen"),
        (["qwen3:8b"], "deepseek-r1:70b", None),
        (["llama3.1:8b"], "deepseek-r1:1.5b", None),
        (["mistral:7b", "architecture:llama"], "llama-2-13b-chat", None),
        (["mistral:7b", "architecture:llama"], "zephyr_7b", "Mistral"),
        (["smollm2-plain", "architecture:llama"], "vicuna", None),
        (["judge", "architecture:llama"], "llama3", None),
        (["judge", "Meta-Llama-3.1", "architecture:llama"], "koala_7b", "Llama"),
        (["judge", "architecture:gemma3"], "google/gemma-2-9b-it", "Gemma"),
        (["phi4"], "dolphin-2.9", None),
        (["gpt-4o"], "openai/gpt-3.5-turbo", "GPT"),
        (["gpt-4o"], "openai:o3-mini", "GPT"),
        (["gpt-4o"], "openai/mistral-7b", None),
        (["gpt-4o"], "gpt4all", None),
        (["inhouse:7b"], "ollama:InHouse:13b", "inhouse"),
        (["inhouse:7b"], "outhouse", None),
        ([], "", None),
    ],
)
def test_the_shared_family(lineage, target, family):
    assert related(lineage, target) == family
