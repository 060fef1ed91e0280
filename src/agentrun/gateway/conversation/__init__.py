"""Follows the conversations that pass the gateway, for the transcript."""
