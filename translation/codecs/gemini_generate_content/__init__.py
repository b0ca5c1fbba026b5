"""All that is true of Gemini's generateContent."""
