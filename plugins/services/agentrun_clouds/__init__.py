"""The code that the plugins for Amazon Bedrock, Google Vertex and Azure share."""
