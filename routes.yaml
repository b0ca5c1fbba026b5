# Where each model goes. Edits apply at once. Every key is explained in docs/configuration.md.

providers:
  openai: {preset: openai}        # reads OPENAI_API_KEY
  anthropic: {preset: anthropic}  # reads ANTHROPIC_API_KEY
  ollama: {preset: ollama}        # on this machine, port 11434
  # deepseek: {preset: deepseek}  # reads DEEPSEEK_API_KEY
  # mine:
  #   protocol: openai_chat_completions  # or openai_responses, anthropic_messages
  #   base_url: https://llm.example.com/v1
  #   api_key: ${MY_API_KEY}

routes:  # The first match wins. The model `demo` needs no route, key or network.
  - {model_regex: 'openai/(.+)', provider: openai, upstream_model: '\1'}
  - {model_regex: 'anthropic/(.+)', provider: anthropic, upstream_model: '\1'}
  - {model_regex: 'ollama/(.+)', provider: ollama, upstream_model: '\1'}

  # Remap a client's own models: Claude Code on OpenAI, and Codex on Claude.
  # - {model: "claude-*haiku*", provider: openai, upstream_model: gpt-5.4-mini}
  # - {model: "claude-*", provider: openai, upstream_model: gpt-5.5}
  # - {model: "gpt-*", provider: anthropic, upstream_model: claude-sonnet-5}

# Any other model is refused. To let it go on to the client's own vendor, with the client's own login:
# default_provider: original
