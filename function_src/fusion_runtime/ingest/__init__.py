"""Ingestion: conversion of a file's bytes to Arrow batches of strings under the declared columns."""
