# Where each model goes. Edits apply at once. Every key is explained in docs/configuration.md.

# The model PRESET/MODEL, such as deepseek/deepseek-v4-pro or ollama/qwen3, needs no route.
# Each preset reads its vendor's key variable, such as DEEPSEEK_API_KEY. `crosswire check` lists them.
presets: true

providers:
  # mine:
  #   protocol: openai_chat_completions  # or openai_responses, anthropic_messages, gemini_generate_content
  #   base_url: https://llm.example.com/v1
  #   api_key: ${MY_API_KEY}

routes:  # The first match wins. The model `demo` needs no route, key or network.
  # Remap a client's own models: Claude Code on OpenAI, and Codex on Claude.
  # - {model: "claude-*haiku*", provider: openai, upstream_model: gpt-5.4-mini}
  # - {model: "claude-*", provider: openai, upstream_model: gpt-5.5}
  # - {model: "gpt-*", provider: anthropic, upstream_model: claude-sonnet-5}

# Any other model is refused. To let it go on to the client's own vendor, with the client's own login:
# default_provider: original
