"""Recall: plan, search by arms, fuse, rerank, fit."""
