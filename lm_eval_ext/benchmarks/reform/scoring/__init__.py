"""Scores the answers to choices, scene text, captions and dialogues."""
