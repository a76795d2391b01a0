"""Decodes replies into calls as BFCL does, quirks included. The general decoders are in `lm_eval_ext.tool_calls`."""
