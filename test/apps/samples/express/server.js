import express from 'express';

express()
  .use(express.static('public'), express.json())
  .post('/api/double', (request, response) => response.json(request.body.number * 2))
  .listen(process.env.PORT);
